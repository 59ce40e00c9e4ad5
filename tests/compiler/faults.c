/* Preloaded, this makes NVRTC fail to open or read one header. Python opens files by other functions.
 *
 * FAULT_HEADER is the header's path, and FAULT_STEP is "open" or "read". Each file in the directory
 * FAULT_TICKETS pays for one failure, in whichever process takes it. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int take_ticket(void) {
    DIR *tickets = opendir(getenv("FAULT_TICKETS"));
    int taken = 0;
    for (struct dirent *each; tickets && !taken && (each = readdir(tickets));)
        taken = unlinkat(dirfd(tickets), each->d_name, 0) == 0;
    if (tickets) closedir(tickets);
    return taken;
}

FILE *fopen(const char *path, const char *mode) {
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    const char *header = getenv("FAULT_HEADER");
    if (!header || strcmp(path, header) != 0 || !take_ticket()) return real(path, mode);
    if (strcmp(getenv("FAULT_STEP"), "open") == 0) {
        errno = EIO;
        return NULL;
    }
    /* The stream stays open, on a descriptor that cannot be read. */
    FILE *file = real(path, mode);
    int unreadable = open(path, O_PATH);
    dup2(unreadable, fileno(file));
    close(unreadable);
    return file;
}
