/* Clocks. Wall clocks are those of the root's host. CPU times are those of the replica that is first to ask,
 * and never go back. */
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

#include "launcher/replica/preload/preload.h"

/* A deadline does not always say which clock it is on, but its size does. */
enum { MONOTONIC_SCALE, CALENDAR_SCALE, SCALES };
static int scale_of(const struct timespec *time) { return time->tv_sec > 1000000000; }

/* This host's clock less the time that the program was last given: in this thread, and in any. */
static PER_THREAD int64_t thread_skews[SCALES];
static _Atomic int64_t process_skews[SCALES];

static int64_t nanoseconds_of(const struct timespec *time) { return time->tv_sec * SECOND + time->tv_nsec; }
static struct timespec timespec_of(int64_t time) { return (struct timespec){time / SECOND, time % SECOND}; }
static int64_t rising(int64_t *last, int64_t value) { return *last = max64(*last, value); }

/* ---- Reading ---- */

static bool is_cpu_clock(clockid_t clock) {
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

static int read_clock(uint64_t place, clockid_t clock, struct timespec *time) {
    static PER_THREAD int64_t latest[2]; /* of the process's CPU time, and of the thread's */
    int result = NEXT(clock_gettime)(clock, time);
    if (result != 0 || !place) return result;
    int64_t own = nanoseconds_of(time), agreed = own;
    if (is_cpu_clock(clock)) {
        ask_proxy(PRELOAD_VALUE, place, &agreed, sizeof agreed);
        if (clock > 0) agreed = rising(&latest[clock == CLOCK_THREAD_CPUTIME_ID], agreed);
    } else {
        ask_proxy(PRELOAD_CLOCK, place, &agreed, clock);
        process_skews[scale_of(time)] = thread_skews[scale_of(time)] = (own - agreed) | 1;
    }
    *time = timespec_of(agreed);
    return 0;
}

static int64_t read_nanoseconds(uint64_t place, clockid_t clock) {
    struct timespec time = {0};
    read_clock(place, clock, &time);
    return nanoseconds_of(&time);
}

int64_t agreed_monotonic_clock(void) { return read_nanoseconds(thread_name ? 2 : 0, CLOCK_MONOTONIC); }

REPLACE(clock_gettime);
int replaced_clock_gettime(clockid_t clock, struct timespec *time) {
    return read_clock(caller_place(CALLER), clock, time);
}

REPLACE(timespec_get);
int replaced_timespec_get(struct timespec *time, int base) {
    return base == TIME_UTC && read_clock(caller_place(CALLER), CLOCK_REALTIME, time) == 0 ? base : 0;
}

/* The C library's header forbids a null `time`, but old programs pass one. */
EXPORT int agreed_time_of_day(struct timeval *time, void *zone) __asm__("gettimeofday");
int agreed_time_of_day(struct timeval *time, void *zone) {
    int64_t now = read_nanoseconds(caller_place(CALLER), CLOCK_REALTIME);
    if (time) *time = (struct timeval){now / SECOND, now % SECOND / MICROSECOND};
    if (zone) memset(zone, 0, sizeof(struct timezone));
    return 0;
}

REPLACE(time);
time_t replaced_time(time_t *result) {
    time_t now = read_nanoseconds(caller_place(CALLER), CLOCK_REALTIME) / SECOND;
    return result ? *result = now : now;
}

REPLACE(clock);
clock_t replaced_clock(void) {
    return read_nanoseconds(caller_place(CALLER), CLOCK_PROCESS_CPUTIME_ID) / (SECOND / CLOCKS_PER_SEC);
}

EXPORT double omp_get_wtime(void);
EXPORT double omp_get_wtime_(void);
double omp_get_wtime(void) { return (double)read_nanoseconds(caller_place(CALLER), CLOCK_MONOTONIC) * 1e-9; }
double omp_get_wtime_(void) { return (double)read_nanoseconds(caller_place(CALLER), CLOCK_MONOTONIC) * 1e-9; }

static void keep_rising(int64_t *last, struct timeval *time) {
    int64_t microseconds = rising(last, time->tv_sec * 1000000 + time->tv_usec);
    *time = (struct timeval){microseconds / 1000000, microseconds % 1000000};
}

REPLACE(getrusage);
int replaced_getrusage(__rusage_who_t who, struct rusage *usage) {
    static PER_THREAD int64_t user, system;
    int result = NEXT(getrusage)(who, usage);
    uint64_t place = result == 0 ? caller_place(CALLER) : 0;
    if (!place || ask_proxy(PRELOAD_VALUE, place, usage, sizeof *usage) != 0 || who != RUSAGE_SELF)
        return result;
    keep_rising(&user, &usage->ru_utime);
    keep_rising(&system, &usage->ru_stime);
    return 0;
}

REPLACE(times);
clock_t replaced_times(struct tms *spent) {
    static PER_THREAD int64_t user, system;
    struct tms own;
    clock_t ticks = NEXT(times)(&own);
    uint64_t place = caller_place(CALLER);
    if (place && ask_proxy(PRELOAD_VALUE, place, &own, sizeof own) == 0) {
        own.tms_utime = rising(&user, own.tms_utime);
        own.tms_stime = rising(&system, own.tms_stime);
        ticks = read_nanoseconds(place, CLOCK_MONOTONIC) / (SECOND / sysconf(_SC_CLK_TCK));
    }
    if (spent) *spent = own;
    return ticks;
}

/* ---- Deadlines ---- */

/* The program makes a deadline from a time that it was given, and the kernel takes it by this host's clock.
 * One that is null, zero, faulty or centuries away stays as it is. */
static const struct timespec *own_deadline(const void *caller, const struct timespec *given,
                                           struct timespec *own) {
    if (!given || given->tv_sec <= 0 || given->tv_sec > INT64_MAX / SECOND / 2 ||
        (uint64_t)given->tv_nsec >= SECOND || !thread_name || caller_kind(caller) != CALLER_PROGRAM)
        return given;
    int scale = scale_of(given);
    int64_t skew = thread_skews[scale] ? thread_skews[scale] : process_skews[scale];
    *own = timespec_of(max64(1, nanoseconds_of(given) + skew));
    return own;
}

#define OWN(deadline) own_deadline(CALLER, deadline, &(struct timespec){0})

REPLACE(clock_nanosleep);
int replaced_clock_nanosleep(clockid_t clock, int flags, const struct timespec *time, struct timespec *left) {
    bool is_deadline = (flags & TIMER_ABSTIME) && !is_cpu_clock(clock);
    return NEXT(clock_nanosleep)(clock, flags, is_deadline ? OWN(time) : time, left);
}

REPLACE(pthread_cond_timedwait);
int replaced_pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                    const struct timespec *time) {
    return NEXT(pthread_cond_timedwait)(condition, mutex, OWN(time));
}

REPLACE(pthread_cond_clockwait);
int replaced_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                                    const struct timespec *time) {
    return NEXT(pthread_cond_clockwait)(condition, mutex, clock, OWN(time));
}

REPLACE(pthread_mutex_timedlock);
int replaced_pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *time) {
    return NEXT(pthread_mutex_timedlock)(mutex, OWN(time));
}

REPLACE(pthread_mutex_clocklock);
int replaced_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *time) {
    return NEXT(pthread_mutex_clocklock)(mutex, clock, OWN(time));
}

REPLACE(sem_timedwait);
int replaced_sem_timedwait(sem_t *semaphore, const struct timespec *time) {
    return NEXT(sem_timedwait)(semaphore, OWN(time));
}

REPLACE(sem_clockwait);
int replaced_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *time) {
    return NEXT(sem_clockwait)(semaphore, clock, OWN(time));
}

REPLACE(timerfd_settime);
int replaced_timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *before) {
    struct itimerspec own = *when;
    if (flags & TFD_TIMER_ABSTIME) own.it_value = *OWN(&when->it_value);
    return NEXT(timerfd_settime)(fd, flags, &own, before);
}
