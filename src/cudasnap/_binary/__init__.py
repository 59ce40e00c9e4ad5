"""Reading and writing what compilers produce: PTX, cubins and fatbins. Nothing here needs CUDA."""
