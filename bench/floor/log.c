// Appends what one client sends to a file, synced and by direct I/O, and then sends it back.
// It parses and checksums nothing, and copies nothing outside the kernel.
#include "listen.h"

enum { BLOCK = 4096, ROOM = 4 << 20 };

int main(int count, char **arguments) {
    int client = checked(accept(listen_on(arguments[1]), NULL, NULL));
    int file = checked(open("records", O_WRONLY | O_CREAT | O_DSYNC | O_DIRECT, 0600));
    char *data = aligned_alloc(BLOCK, ROOM);
    for (long size = 0, got; (got = checked(read(client, data + size, ROOM - size))); size = 0) {
        for (size = got; size < ROOM; size += got)
            if ((got = recv(client, data + size, ROOM - size, size % BLOCK ? 0 : MSG_DONTWAIT)) <= 0) break;
        checked(write(file, data, size));
        checked(write(client, data, size));
    }
}
