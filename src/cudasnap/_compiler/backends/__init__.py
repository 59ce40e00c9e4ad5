"""What differs between the compilers. `interface` says what a back end provides."""
