/*
 * Threads that are blocked for known reasons, for ever.
 *
 *   blocked GROUP FOLDER   prints "ready" and waits for SIGUSR1. Then it starts the threads of a group,
 * prints "NAME|HOLDER PID|HOLDER TID|CAUSE" for each, and then "planted"
 *
 * The groups are in main. FOLDER is for its files.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    YEAR = 365 * 24 * 3600,
    PAGE = 65536,
};

static const char *folder;
static pid_t self;

static long must(long result)
{
    if (result < 0)
        err(1, "a system call failed");
    return result;
}

static void __attribute__((noreturn)) rest(void)
{
    for (;;)
        pause();
}

static unsigned long inode_of(int fd)
{
    struct stat status;
    must(fstat(fd, &status));
    return status.st_ino;
}

struct waiter {
    const char *name;
    void (*block)(long argument);
    long argument;
    pid_t tid;
    sem_t started;
};

static void *run_waiter(void *context)
{
    struct waiter waiter = *(struct waiter *)context;
    prctl(PR_SET_NAME, waiter.name);
    ((struct waiter *)context)->tid = gettid();
    sem_post(&((struct waiter *)context)->started);
    waiter.block(waiter.argument);
    errx(1, "%s did not block", waiter.name);
}

static pthread_t newest;

static pid_t start(const char *name, void (*block)(long), long argument)
{
    static struct waiter waiter;
    waiter = (struct waiter){name, block, argument, .tid = 0};
    sem_init(&waiter.started, 0, 0);
    if (pthread_create(&newest, NULL, run_waiter, &waiter))
        errx(1, "cannot start a thread");
    sem_wait(&waiter.started);
    return waiter.tid;
}

struct holder {
    pid_t pid, tid;
};
static const struct holder nobody;

static void __attribute__((format(printf, 3, 4)))
expect(const char *name, struct holder holder, const char *cause, ...)
{
    va_list values;
    va_start(values, cause);
    printf("%s|%d|%d|", name, holder.pid, holder.tid);
    vprintf(cause, values);
    printf("\n");
    va_end(values);
}

#define PLANT(name, block, argument, ...) (expect(name, __VA_ARGS__), start(name, block, (long)(argument)))

/* A child that has `kept` open, has run `prepare`, and lives as long as this thread. We close `kept`. */
static struct holder start_child(const char *name, int kept, void (*prepare)(long), long argument)
{
    int done[2];
    must(pipe(done));
    pid_t child = (pid_t)must(fork());
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, name);
        for (int fd = 3; fd < 256; fd++)
            if (fd != kept && fd != done[1])
                close(fd);
        if (prepare)
            prepare(argument);
        close(done[1]);
        rest();
    }
    close(done[1]);
    must(read(done[0], done + 1, 1));
    close(done[0]);
    close(kept);
    return (struct holder){child, 0};
}

static struct timespec far_off(void)
{
    return (struct timespec){time(NULL) + YEAR, 0};
}

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, inheriting_lock, robust_lock;
static pthread_mutex_t recursive_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, shards[4];
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER, shared_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t tickets;
static unsigned lookalike[10];

static void lock(long mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

static void lock_in_time(long mutex)
{
    struct timespec limit = far_off();
    pthread_mutex_timedlock((pthread_mutex_t *)mutex, &limit);
}

static void lock_to_read(long rwlock)
{
    pthread_rwlock_rdlock((pthread_rwlock_t *)rwlock);
}

static void lock_to_write(long rwlock)
{
    pthread_rwlock_wrlock((pthread_rwlock_t *)rwlock);
}

static void take_ticket(long semaphore)
{
    sem_wait((sem_t *)semaphore);
}

static void wait_on_word(long word)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, *(unsigned *)word, NULL);
}

static void join(long thread)
{
    pthread_join((pthread_t)thread, NULL);
}

static void plant_futexes(void)
{
    pthread_mutexattr_t inheriting, robust;
    pthread_mutexattr_init(&inheriting);
    pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&inheriting_lock, &inheriting);
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust_lock, &robust);
    pthread_mutex_t *heap = calloc(1, sizeof(*heap));
    pthread_mutex_t *all[] = {&table_lock, &inheriting_lock, &robust_lock, &recursive_lock, &shards[2], heap};
    for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++)
        pthread_mutex_lock(all[i]);
    pthread_rwlock_wrlock(&index_lock);
    pthread_rwlock_rdlock(&shared_lock);
    sem_init(&tickets, 0, 0);

    struct holder me = {self, self};
    pid_t first = PLANT("mutex", lock, &table_lock, me, "futex table_lock, held by blocked/%d", self);
    PLANT("join", join, newest, (struct holder){self, first}, "join mutex/%d", first);
    PLANT("timed", lock_in_time, &table_lock, me, "futex table_lock, held by blocked/%d", self);
    PLANT("inheriting", lock, &inheriting_lock, me, "futex inheriting_lock, held by blocked/%d", self);
    PLANT("robust", lock, &robust_lock, me, "futex robust_lock, held by blocked/%d", self);
    PLANT("recursive", lock, &recursive_lock, me, "futex recursive_lock, held by blocked/%d", self);
    PLANT("shard", lock, &shards[2], me, "futex shards+%#zx, held by blocked/%d", 2 * sizeof(*shards), self);
    PLANT("heap", lock, heap, me, "futex %p, held by blocked/%d", (void *)heap, self);
    PLANT("reader", lock_to_read, &index_lock, me, "futex index_lock, held by blocked/%d", self);
    PLANT("writer", lock_to_write, &index_lock, me, "futex index_lock, held by blocked/%d", self);
    PLANT("after readers", lock_to_write, &shared_lock, nobody, "futex shared_lock+0x8");
    PLANT("semaphore", take_ticket, &tickets, nobody, "futex tickets");
    memcpy(lookalike, &table_lock, sizeof(lookalike));
    lookalike[0] = 2;
    PLANT("lookalike", wait_on_word, lookalike, nobody, "futex lookalike");
}

static char bytes[PAGE];

static void read_from(long fd)
{
    must(read((int)fd, bytes, sizeof(bytes)));
}

static void fill(long fd)
{
    for (;;)
        must(write((int)fd, bytes, sizeof(bytes)));
}

static void accept_from(long fd)
{
    must(accept((int)fd, NULL, NULL));
}

static void open_to_read(long path)
{
    must(open((const char *)path, O_RDONLY));
}

static void poll_one(long fd)
{
    poll((struct pollfd[]){{.fd = -1}, {.fd = (int)fd, .events = POLLIN}}, 2, -1);
}

static void select_one(long fd)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    select((int)fd + 1, &set, NULL, NULL, NULL);
}

static void wait_for_events(long fd)
{
    epoll_wait((int)fd, &(struct epoll_event){0}, 1, -1);
}

/* An epoll set of `fd`, unless it is -1, and some others. */
static int watch(int fd, int others)
{
    int set = (int)must(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    if (fd >= 0)
        must(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
    while (others--)
        must(epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &event));
    return set;
}

static void plant_pipes(void)
{
    int in[2], out[2];
    must(pipe(in));
    must(pipe(out));
    struct holder source = start_child("source", in[1], NULL, 0), sink = start_child("sink", out[0], NULL, 0);
    unsigned long inode = inode_of(in[0]);
    PLANT("read", read_from, in[0], source, "read pipe:[%lu], other end source/%d", inode, source.pid);
    PLANT("write", fill, out[1], sink, "write pipe:[%lu], other end sink/%d", inode_of(out[1]), sink.pid);
    PLANT("poll", poll_one, in[0], source, "poll pipe:[%lu], other end source/%d", inode, source.pid);
    PLANT("select", select_one, dup2(in[0], 130), source, "select pipe:[%lu], other end source/%d", inode,
          source.pid);
    PLANT("epoll", wait_for_events, watch(in[0], 0), source, "epoll pipe:[%lu], other end source/%d", inode,
          source.pid);
    PLANT("epoll 3", wait_for_events, watch(-1, 3), nobody, "epoll on 3 descriptors");
    PLANT("epoll 20", wait_for_events, watch(-1, 20), nobody, "epoll on more than 8 descriptors");
    PLANT("eventfd", read_from, eventfd(0, 0), nobody, "read anon_inode:[eventfd]");

    must(mkfifo("two\nlines\x7f", 0600));
    PLANT("open fifo", open_to_read, "two\nlines\x7f", nobody, "open %s/two?lines?", folder);
    must(mkfifo("fifo", 0600));
    int writer = (int)must(open("fifo", O_RDWR)), reader = (int)must(open("fifo", O_RDONLY));
    struct holder feeder = start_child("feeder", writer, NULL, 0);
    PLANT("read fifo", read_from, reader, feeder, "read %s/fifo, other end feeder/%d", folder, feeder.pid);
}

static int port_of(int fd)
{
    struct sockaddr_in address = {0};
    must(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
    return ntohs(address.sin_port);
}

static struct sockaddr_un unix_address(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", name);
    return address;
}

static int connect_unix(const char *name)
{
    struct sockaddr_un address = unix_address(name);
    int fd = (int)must(socket(AF_UNIX, SOCK_STREAM, 0));
    must(connect(fd, (struct sockaddr *)&address, sizeof(address)));
    return fd;
}

static void connect_to_full(long fd)
{
    struct sockaddr_un address = unix_address("socket");
    must(connect((int)fd, (struct sockaddr *)&address, sizeof(address)));
}

static void plant_ipv6(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int listener = socket(AF_INET6, SOCK_STREAM, 0), client = socket(AF_INET6, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0)
        return;
    must(listen(listener, 1));
    address.sin6_port = htons(port_of(listener));
    must(connect(client, (struct sockaddr *)&address, sizeof(address)));
    struct holder server = start_child("server", (int)must(accept(listener, NULL, NULL)), NULL, 0);
    PLANT("tcp 6", read_from, client, server, "read tcp [::1]:%d -> [::1]:%d, other end server/%d",
          port_of(client), port_of(listener), server.pid);
}

static void plant_sockets(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = (int)must(socket(AF_INET, SOCK_STREAM, 0)),
        client = (int)must(socket(AF_INET, SOCK_STREAM, 0));
    must(bind(listener, (struct sockaddr *)&address, sizeof(address)));
    must(listen(listener, 1));
    int port = port_of(listener);
    address.sin_port = htons(port);
    must(connect(client, (struct sockaddr *)&address, sizeof(address)));
    struct holder server = start_child("server", (int)must(accept(listener, NULL, NULL)), NULL, 0);
    char name[64];
    snprintf(name, sizeof(name), "tcp 127.0.0.1:%d -> 127.0.0.1:%d", port_of(client), port);
    PLANT("tcp", read_from, client, server, "read %s, other end server/%d", name, server.pid);
    PLANT("event loop", wait_for_events, watch(client, 2), nobody, "epoll %s and 2 more", name);
    PLANT("accept", accept_from, listener, nobody, "accept tcp 127.0.0.1:%d", port);

    plant_ipv6();

    struct sockaddr_un path = unix_address("socket");
    listener = (int)must(socket(AF_UNIX, SOCK_STREAM, 0));
    must(bind(listener, (struct sockaddr *)&path, sizeof(path)));
    must(listen(listener, 0));
    client = connect_unix("socket");
    server = start_child("daemon", (int)must(accept(listener, NULL, NULL)), NULL, 0);
    PLANT("unix", read_from, client, server, "read unix:[%lu] socket, other end daemon/%d", inode_of(client),
          server.pid);
    connect_unix("socket");
    client = (int)must(socket(AF_UNIX, SOCK_STREAM, 0));
    PLANT("connect", connect_to_full, client, nobody, "connect unix:[%lu] socket", inode_of(client));
}

static int open_lock_file(void)
{
    return (int)must(open("lock", O_RDWR | O_CREAT, 0600));
}

static void lock_whole(long fd)
{
    must(flock(fd < 0 ? open_lock_file() : (int)fd, LOCK_EX));
}

static void lock_byte(long offset)
{
    must(
        fcntl(open_lock_file(), F_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_start = offset, .l_len = 1}));
}

static void lock_byte_for_file(long offset)
{
    must(fcntl(open_lock_file(), F_OFD_SETLKW,
               &(struct flock){.l_type = F_WRLCK, .l_start = offset, .l_len = 1}));
}

static void plant_file_locks(void)
{
    struct holder whole = start_child("whole", -1, lock_whole, -1),
                  first = start_child("first", -1, lock_byte, 1),
                  second = start_child("second", -1, lock_byte, 2),
                  third = start_child("third", -1, lock_byte_for_file, 3);
    PLANT("flock", lock_whole, -1, whole, "file lock %s/lock, held by whole/%d", folder, whole.pid);
    PLANT("byte 1", lock_byte, 1, first, "file lock %s/lock, held by first/%d", folder, first.pid);
    PLANT("byte 2", lock_byte_for_file, 2, second, "file lock %s/lock, held by second/%d", folder,
          second.pid);
    PLANT("byte 3", lock_byte, 3, third, "file lock %s/lock, held by third/%d", folder, third.pid);
}

static void wait_for(long pid)
{
    waitpid((pid_t)pid, NULL, 0);
}

static void wait_for_pidfd(long pid)
{
    syscall(SYS_waitid, 3 /* P_PIDFD */, must(syscall(SYS_pidfd_open, pid, 0)), &(siginfo_t){0}, WEXITED,
            NULL);
}

static sem_t has_forked;
static pid_t forked;

static void wait_for_any(long children)
{
    while (children--)
        forked = start_child("only", -1, NULL, 0).pid;
    sem_post(&has_forked);
    wait(NULL);
}

static int never_exec(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The spec knows waits by their threads' names. */
    prctl(PR_SET_NAME, "unborn");
    forked = getpid();
    sem_post(&has_forked);
    rest();
}

static void spawn(long unused)
{
    (void)unused;
    static char stack[PAGE] __attribute__((aligned(16)));
    clone(never_exec, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
}

static void sleep_long(long unused)
{
    (void)unused;
    sleep(YEAR);
}

static void poll_nothing(long unused)
{
    (void)unused;
    poll(NULL, 0, -1);
}

static void await_signal(long unused)
{
    (void)unused;
    pause();
}

static void stop(long unused)
{
    (void)unused;
    close_range(3, ~0U, 0);
    raise(SIGSTOP);
}

static void plant_children_and_timers(void)
{
    pid_t traced = start_child("traced", -1, NULL, 0).pid;
    must(ptrace(PTRACE_SEIZE, traced, NULL, NULL));
    must(ptrace(PTRACE_INTERRUPT, traced, NULL, NULL));
    must(waitpid(traced, NULL, 0));
    expect("traced", (struct holder){self, self}, "stopped by blocked/%d", self);
    struct holder child = start_child("job", -1, NULL, 0);
    PLANT("waitpid", wait_for, child.pid, child, "child job/%d", child.pid);
    PLANT("pidfd", wait_for_pidfd, child.pid, child, "child job/%d", child.pid);
    sem_init(&has_forked, 0, 0);
    start("wait", wait_for_any, 1);
    sem_wait(&has_forked);
    expect("wait", (struct holder){forked, 0}, "child only/%d", forked);
    PLANT("wait for 2", wait_for_any, 2, nobody, "child");
    sem_wait(&has_forked);
    start_child("stopped", -1, stop, 0);
    expect("stopped", nobody, "stopped");
    start("vfork", spawn, 0);
    sem_wait(&has_forked);
    expect("vfork", (struct holder){forked, 0}, "child unborn/%d, until it execs", forked);

    PLANT("sleep", sleep_long, 0, nobody, "timer");
    PLANT("poll nothing", poll_nothing, 0, nobody, "timer");
    PLANT("timerfd", read_from, timerfd_create(CLOCK_MONOTONIC, 0), nobody, "timer");
    PLANT("pause", await_signal, 0, nobody, "signal");
}

static int faults;

/* A page whose first use blocks for ever. */
static char *absent_page(int fd)
{
    char *page =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    struct uffdio_register range = {{(unsigned long)page, PAGE}, UFFDIO_REGISTER_MODE_MISSING, 0};
    must(ioctl(faults, UFFDIO_REGISTER, &range));
    return page;
}

static void touch(long page)
{
    *(volatile char *)page = 1;
}

static void write_absent(long fd)
{
    must(write((int)fd, absent_page(-1), PAGE));
}

static void plant_in_kernel(void)
{
    if ((faults = (int)syscall(SYS_userfaultfd, 0)) < 0)
        return;
    must(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
    int file = (int)must(memfd_create("table", 0));
    struct holder writer = {self, PLANT("stuck", write_absent, file, nobody, "write /memfd:table")};
    must(read(faults, bytes, sizeof(struct uffd_msg)));
    char path[64];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    PLANT("inode", fill, must(open(path, O_RDWR)), writer, "kernel lock of /memfd:table, held by stuck/%d",
          writer.tid);

    /* Threads that share an open file take a mutex for its position. */
    file = (int)must(open("file", O_RDWR | O_CREAT, 0600));
    writer.tid = PLANT("positioned", write_absent, file, nobody, "write %s/file", folder);
    must(read(faults, bytes, sizeof(struct uffd_msg)));
    PLANT("position", read_from, file, writer, "kernel lock in read, held by positioned/%d", writer.tid);

    int mapped = (int)must(memfd_create("mapped", 0));
    must(ftruncate(mapped, PAGE));
    PLANT("file fault", touch, absent_page(mapped), nobody, "page fault /memfd:mapped");
    PLANT("fault", touch, absent_page(-1), nobody, "page fault");
}

/* Waits briefly on one new pipe after another until SIGUSR1 comes, and then for ever on one more. */
static void plant_churn(void)
{
    int ends[2];
    for (sigset_t pending; sigpending(&pending) == 0 && !sigismember(&pending, SIGUSR1);) {
        must(pipe(ends));
        ppoll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, &(struct timespec){.tv_nsec = 1000000},
              NULL);
        close(ends[0]);
        close(ends[1]);
    }
    must(pipe(ends));
    PLANT("last", poll_one, ends[0], (struct holder){self, 0}, "poll pipe:[%lu], other end blocked/%d",
          inode_of(ends[0]), self);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Waits from one place, too often for all waits to be sampled, on one pipe three times as often as on
 * another. */
static void plant_shares(void)
{
    int ends[2][2];
    must(pipe(ends[0]));
    must(pipe(ends[1]));
    prctl(PR_SET_TIMERSLACK, 1);
    for (double end = now() + 1.5; now() < end;)
        ppoll(&(struct pollfd){.fd = ends[random() % 4 == 0][0], .events = POLLIN}, 1,
              &(struct timespec){.tv_nsec = 100000}, NULL);
    printf("%lu %lu\n", inode_of(ends[0][0]), inode_of(ends[1][0]));
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*plant)(void);
    } groups[] = {{"futexes", plant_futexes},  {"pipes", plant_pipes},
                  {"sockets", plant_sockets},  {"file locks", plant_file_locks},
                  {"kernel", plant_in_kernel}, {"churn", plant_churn},
                  {"shares", plant_shares},    {"children and timers", plant_children_and_timers}};
    if (count != 3 || chdir(arguments[2]) < 0)
        errx(2, "usage: blocked GROUP FOLDER");
    folder = get_current_dir_name();
    self = getpid();
    setlinebuf(stdout);
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    printf("ready\n");
    sigwait(&go, &(int){0});
    for (size_t i = 0; i < sizeof(groups) / sizeof(*groups); i++)
        if (!strcmp(arguments[1], groups[i].name))
            groups[i].plant();
    printf("planted\n");
    rest();
}
