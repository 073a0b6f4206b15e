/* Loaded ahead of GCC's OpenMP, this times the parallel loops that a thread starts. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>

typedef void parallel_loop(void (*)(void *), void *, unsigned, unsigned);

static parallel_loop *in_libgomp;
static _Thread_local double spent;

__attribute__((constructor)) static void find_libgomp(void)
{
    in_libgomp = (parallel_loop *)dlsym(dlopen("libgomp.so.1", RTLD_LAZY), "GOMP_parallel");
}

/* The calling thread's CPU seconds in loops that it shared with others. */
double shared_seconds(void) { return spent; }

void GOMP_parallel(void (*loop)(void *), void *data, unsigned threads, unsigned flags)
{
    struct timespec from, to;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &from);
    in_libgomp(loop, data, threads, flags);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &to);
    if (threads != 1) spent += (to.tv_sec - from.tv_sec) + (to.tv_nsec - from.tv_nsec) / 1e9;
}
