// Passes every PUBLISH, as it came, to the latest subscriber, and gives the answers that a client
// waits for. It routes and checks nothing, and takes only packets of under 128 bytes.
#include "listen.h"

enum { ROOM = 1 << 16, MOST_FILES = 1 << 16, EVENTS = 256 };
enum { CONNECT = 1, PUBLISH = 3, SUBSCRIBE = 8, PINGREQ = 12 };

static struct { unsigned char size, bytes[130]; } begun[MOST_FILES];
static unsigned char in[ROOM], out[2 * ROOM], answers[ROOM];
static int subscriber, forwarded;

static void forward(void) {
    if (forwarded) checked(write(subscriber, out, forwarded));
    forwarded = 0;
}

static void serve(int client) {
    int size = begun[client].size, at = 0, answered = 0, got;
    memcpy(in, begun[client].bytes, size);
    if ((got = read(client, in + size, ROOM - size)) <= 0) return (void)close(client);
    for (size += got; size - at >= 2 && size - at >= 2 + in[at + 1]; at += 2 + in[at + 1]) {
        unsigned char *packet = in + at, *id = packet + 2, *answer = answers + answered;
        int kind = packet[0] >> 4, length = 2 + packet[1];
        if (kind == CONNECT) memcpy(answer, "\x20\2\0\0", 4), answered += 4;
        if (kind == PINGREQ) memcpy(answer, "\xd0\0", 2), answered += 2;
        if (kind == SUBSCRIBE) {
            memcpy(answer, (char[]){0x90, 3, id[0], id[1], packet[length - 1]}, 5), answered += 5;
            subscriber = client;
        }
        if (kind == PUBLISH) {
            memcpy(out + forwarded, packet, length), forwarded += length;
            id += 2 + packet[3];
            if (packet[0] & 6) memcpy(answer, (char[]){0x40, 2, id[0], id[1]}, 4), answered += 4;
        }
    }
    memcpy(begun[client].bytes, in + at, begun[client].size = size - at);
    if (answered) checked(write(client, answers, answered));
    if (forwarded >= ROOM) forward();
}

static void watch(int poller, int socket) {
    checked(epoll_ctl(poller, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {.fd = socket}}));
}

int main(int count, char **arguments) {
    int listener = listen_on(arguments[1]), poller = epoll_create1(0);
    struct epoll_event events[EVENTS];
    for (watch(poller, listener);; forward())
        for (int ready = epoll_wait(poller, events, EVENTS, -1); ready-- > 0;)
            if (events[ready].data.fd == listener) watch(poller, checked(accept(listener, NULL, NULL)));
            else serve(events[ready].data.fd);
}
