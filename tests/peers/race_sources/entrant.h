/* What every shared library in the race exports. Each wraps one cipher library, or one kernel. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Counters and IVs are all zeros. From STREAM on, each run is a whole message, with no associated data. */
enum mode { ECB, CTR, CBC, STREAM, SEAL, MAC, HASH };
enum { MOST_TAG_BYTES = 64 };

/* Called once, before anything else. It returns the library's version. */
const char *race_start(void);
/* NULL if the library lacks this. */
void *race_open(const char *name, enum mode mode, const uint8_t *key, size_t key_bytes);
/* Encrypts in place. A tag or a digest goes after the data. */
void race_run(void *state, uint8_t *data, size_t size);

#ifdef __cplusplus
}
#endif
