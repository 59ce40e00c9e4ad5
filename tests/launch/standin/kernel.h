/* What the stand-in driver and a g++ build of a kernel tell each other. */
struct launch { unsigned grid[3], block[3], cluster[3]; void **arguments; };
struct entry { void (*run)(const struct launch *); int count; const int *sizes, *pointers; };
struct variable { void *address; unsigned long size; int is_managed; };
