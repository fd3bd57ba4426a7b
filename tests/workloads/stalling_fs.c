/*
 * Usage: stalling_fs SOURCE MOUNT GATE
 * Mounts a read-only FUSE view of the folder SOURCE, and prints "ready". While the file GATE exists, it takes
 * requests and does not answer them, so that those who wait cannot even be killed. It adds a byte to GATE
 * for each.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MAX_NODES = 256,
    MAX_HELD = 1024,
    BLOCK_BYTES = 128 << 10
};

struct request {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        char name[FUSE_MIN_READ_BUFFER];
    };
};

static int device;
static char *paths[MAX_NODES];

static void reply(const struct request *request, int code, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof(header) + size, -code, request->header.unique};
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)body, size}};
    if (writev(device, parts, 2) < 0 && errno != ENOENT)
        perror("reply");
}

static struct fuse_attr attributes(uint64_t node)
{
    struct stat status = {0};
    stat(paths[node], &status);
    return (struct fuse_attr){
        .ino = node,
        .size = status.st_size,
        .mtime = status.st_mtime,
        .ctime = status.st_ctime,
        .mode = status.st_mode,
        .nlink = 1,
    };
}

static void look_up(const struct request *request)
{
    char path[2 * FUSE_MIN_READ_BUFFER];
    snprintf(path, sizeof(path), "%s/%s", paths[request->header.nodeid], request->name);
    uint64_t node = FUSE_ROOT_ID;
    while (node < MAX_NODES && paths[node] && strcmp(paths[node], path) != 0)
        node++;
    if (node == MAX_NODES || access(path, F_OK) < 0) {
        reply(request, ENOENT, NULL, 0);
        return;
    }
    paths[node] = paths[node] ? paths[node] : strdup(path);
    struct fuse_entry_out entry = {.nodeid = node, .attr = attributes(node)};
    reply(request, 0, &entry, sizeof(entry));
}

static void read_block(const struct request *request)
{
    static char block[BLOCK_BYTES];
    int fd = open(paths[request->header.nodeid], O_RDONLY);
    size_t wanted = request->read.size < BLOCK_BYTES ? request->read.size : BLOCK_BYTES;
    ssize_t size = pread(fd, block, wanted, (off_t)request->read.offset);
    reply(request, size < 0 ? errno : 0, block, size < 0 ? 0 : size);
    close(fd);
}

#define REPLY(type, ...) reply(request, 0, &(struct type){__VA_ARGS__}, sizeof(struct type))

/* Nothing is cached but pages, which a program that runs from here needs. */
static void answer(const struct request *request)
{
    switch (request->header.opcode) {
    case FUSE_INIT:
        REPLY(fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION,
              .max_write = 4096);
        break;
    case FUSE_LOOKUP:
        look_up(request);
        break;
    case FUSE_GETATTR:
        REPLY(fuse_attr_out, .attr = attributes(request->header.nodeid));
        break;
    case FUSE_OPEN:
        REPLY(fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
        break;
    case FUSE_READ:
        read_block(request);
        break;
    case FUSE_STATFS:
        REPLY(fuse_statfs_out, .st.namelen = 255);
        break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

int main(int argc, char **argv)
{
    static struct request held[MAX_HELD];
    char options[128];
    device = open("/dev/fuse", O_RDWR);
    snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    if (argc != 4 || mount("stalling", argv[2], "fuse", MS_RDONLY, options) < 0) {
        perror("mount");
        return 1;
    }
    paths[FUSE_ROOT_ID] = argv[1];
    puts("ready");
    fflush(stdout);
    for (size_t count = 0; count < MAX_HELD;) {
        if (poll(&(struct pollfd){device, POLLIN, 0}, 1, count ? 50 : -1) > 0) {
            if (read(device, &held[count], sizeof(*held)) > 0)
                count++;
            else if (errno == ENODEV)
                return 0;
        }
        if (truncate(argv[3], (off_t)count) == 0)
            continue;
        for (size_t i = 0; i < count; i++)
            answer(&held[i]);
        count = 0;
    }
    return 1;
}
