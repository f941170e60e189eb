/* Loads the entrants into one process, compares their outputs and times them in turns.
 *
 *     referee KEY_BYTES BLOCK_BYTES TEXT_BYTES MILLISECONDS (LIBRARY CIPHER MODE)...
 *
 * The first entrant gives the expected output. Each gets a line: its verdict, its least and its median
 * nanoseconds a byte, and its version.
 */
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "entrant.h"

enum { MOST_ENTRANTS = 32, MOST_TURNS = 4096, FIXED_ARGUMENTS = 5 };
/* A sample dwarfs the clock's cost. A turn outlasts the low clock that wide vectors leave behind. */
static const double SAMPLE_NS = 30e3, TURN_NS = 2.5e6;

struct entrant {
    void *library, *state;
    void (*run)(void *, uint8_t *, size_t);
    const char *version, *verdict;
    enum mode mode;
    long calls;
    double turns[MOST_TURNS];
};

static struct entrant entrants[MOST_ENTRANTS];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static void *needed(void *found, const char *why) {
    if (found) return found;
    fprintf(stderr, "%s\n", why ? why : dlerror());
    exit(2);
}

static uint8_t *random_bytes(size_t size) {
    uint8_t *bytes = needed(aligned_alloc(4096, (size / 4096 + 2) * 4096), "out of memory");
    for (size_t i = 0; i < size + MOST_TAG_BYTES; i++) bytes[i] = i < size ? rand() >> 8 : 0;
    return bytes;
}

static void enter(int index, char **words, const uint8_t *key, size_t key_bytes) {
    struct entrant *e = &entrants[index];
    e->library = needed(dlopen(words[0], RTLD_NOW | RTLD_LOCAL), NULL);
    for (int earlier = 0; earlier < index; earlier++)
        if (entrants[earlier].library == e->library) e->version = entrants[earlier].version;
    const char *(*start)(void) = needed(dlsym(e->library, "race_start"), NULL);
    void *(*open)(const char *, enum mode, const uint8_t *, size_t) = needed(dlsym(e->library, "race_open"), NULL);
    if (!e->version) e->version = start();
    e->run = needed(dlsym(e->library, "race_run"), NULL);
    e->mode = atoi(words[2]);
    e->state = open(words[1], e->mode, key, key_bytes);
    e->verdict = e->state ? "agrees" : "absent";
}

static void compare_outputs(int count, size_t block, size_t size) {
    uint8_t *text = random_bytes(size), *direct = random_bytes(size), *counted = random_bytes(size);
    uint8_t *output = random_bytes(size);
    struct entrant *first = &entrants[0];
    first->run(first->state, memcpy(direct, text, size), size);
    if (first->mode == ECB) {
        memset(counted, 0, size);
        for (size_t n = 0; n < size / block; n++)
            for (int byte = 0; byte < 4; byte++) counted[(n + 1) * block - 1 - byte] = n >> 8 * byte;
        first->run(first->state, counted, size);
        for (size_t i = 0; i < size; i++) counted[i] ^= text[i];
    }
    for (struct entrant *e = first + 1; e < entrants + count; e++) {
        if (!e->state) continue;
        e->run(e->state, memcpy(output, text, size + MOST_TAG_BYTES), size);
        if (memcmp(output, e->mode == first->mode ? direct : counted, size + MOST_TAG_BYTES)) e->verdict = "differs";
    }
}

static double sample(struct entrant *e, uint8_t *data, size_t size) {
    double start = now();
    for (long call = 0; call < e->calls; call++) e->run(e->state, data, size);
    return now() - start;
}

static double turn(struct entrant *e, uint8_t *data, size_t size) {
    double end = now() + TURN_NS, least = 1e30;
    do {
        double time = sample(e, data, size), each = time / e->calls / size;
        if (time < SAMPLE_NS) e->calls *= 2;
        if (each < least) least = each;
    } while (now() < end);
    return least;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int count = (argc - FIXED_ARGUMENTS) / 3, turns = 0;
    if (count < 1 || count > MOST_ENTRANTS) return 2;
    size_t key_bytes = atol(argv[1]), block = atol(argv[2]), size = atol(argv[3]);
    uint8_t *key = random_bytes(key_bytes), *data = random_bytes(size);
    for (int i = 0; i < count; i++) {
        enter(i, argv + FIXED_ARGUMENTS + 3 * i, key, key_bytes);
        entrants[i].calls = 1;
    }
    needed(entrants[0].state, "the kernel does not run on this CPU");
    compare_outputs(count, block, size);
    double end = now() + 1e6 * atof(argv[4]);
    do {
        for (int i = 0; i < count; i++)
            if (entrants[i].state) entrants[i].turns[turns] = turn(&entrants[i], data, size);
    } while (++turns < MOST_TURNS && now() < end);
    for (struct entrant *e = entrants; e < entrants + count; e++) {
        qsort(e->turns, turns, sizeof(double), ascending);
        printf("%s %.6f %.6f %s\n", e->verdict, e->turns[0], e->turns[turns / 2], e->version);
    }
    return 0;
}
