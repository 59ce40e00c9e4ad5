"""Running the compiler outside the calling process, where it can crash, hang or be killed without harm."""
