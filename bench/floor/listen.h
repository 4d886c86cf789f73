#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static long checked(long result) {
    if (result < 0) perror("floor"), exit(1);
    return result;
}

static int listen_on(const char *port) {
    struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}};
    int on = 1, listener = checked(socket(AF_INET, SOCK_STREAM, 0));
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    checked(bind(listener, (struct sockaddr *)&address, sizeof address));
    checked(listen(listener, 4096));
    fputs("listening\n", stderr);
    return listener;
}
