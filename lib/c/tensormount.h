/* Reads any model that the tensormount command does, in the caller's process. docs/library.md has an example.
 *
 * Any thread may call any function at any time, except that a model must not be in use when it is closed. A model is of
 * no use in a forked child, which opens its own. The library installs no signal handler and writes to no stream. */
#ifndef TENSORMOUNT_H_
#define TENSORMOUNT_H_

#include <stddef.h>
#include <stdint.h>

/* Later versions only add: functions, values of an enum, and members at the end of what the library returns. */
#define TENSORMOUNT_API_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

int tensormount_api_version(void);
/* Of the release, such as "0.1.0". */
const char* tensormount_version(void);

typedef enum tensormount_error_kind {
  TENSORMOUNT_ABSENT = 1,      /* It is certainly not there. */
  TENSORMOUNT_REFUSED = 2,     /* It may be there, but we are not allowed. */
  TENSORMOUNT_TEMPORARY = 3,   /* The server is busy, the file has changed, or the system is short of something. */
  TENSORMOUNT_DAMAGED = 4,     /* The bytes are wrong, cut short, or on a bad sector. */
  TENSORMOUNT_UNSUPPORTED = 5, /* It may be sound, but is not something that we handle, or is past a limit. */
  TENSORMOUNT_USAGE = 6,       /* What was asked makes no sense. */
  TENSORMOUNT_STOPPED = 7,
  TENSORMOUNT_OUT_OF_MEMORY = 8,
  TENSORMOUNT_OTHER = 9
} tensormount_error_kind;

/* A function that can fail returns NULL, or one of these for the caller to free. */
typedef struct tensormount_error {
  tensormount_error_kind kind;
  const char* message; /* "file: cause; remedy", in UTF-8 that is safe to print. */
} tensormount_error;

void tensormount_error_free(tensormount_error* error);

/* Lets another thread end the calls that were given it. Wherever one is taken, NULL will do. */
typedef struct tensormount_stop tensormount_stop;

tensormount_error* tensormount_stop_new(tensormount_stop** stop);
void tensormount_stop_request(tensormount_stop* stop);
void tensormount_stop_free(tensormount_stop* stop);

/* Text from a model: any bytes, with a NUL after them. */
typedef struct tensormount_text {
  const char* data;
  size_t size;
} tensormount_text;

/* What a model hands out lasts until it is closed. */
typedef struct tensormount_model tensormount_model;

/* `source` is the command's SOURCE. `options` is NULL, or ends in NULL, and each is what one -o would take. */
tensormount_error* tensormount_open(const char* source, const char* const* options, tensormount_stop* stop,
                                    tensormount_model** model);
void tensormount_close(tensormount_model* model);

typedef struct tensormount_summary {
  const char* format;
  size_t tensor_count;
  size_t metadata_count;
  size_t skipped_count; /* What the source holds but does not serve. A loader should look at these. */
  const char* version;  /* Differs if any of the model's files has changed since another opening. */
  int is_remote;
} tensormount_summary;

typedef struct tensormount_tensor {
  tensormount_text name; /* Not necessarily unique. */
  const char* dtype;     /* As `tensormount ls` has it: "BF16", "Q4_K". */
  size_t rank;
  const uint64_t* shape;
  uint64_t size;     /* In bytes, which are little-endian. */
  const char* order; /* "row-major" for all but some quantised types. */
} tensormount_tensor;

typedef struct tensormount_metadata {
  tensormount_text key;
  tensormount_text value;
} tensormount_metadata;

typedef struct tensormount_skipped {
  tensormount_text name;
  tensormount_text reason;
  int is_weight; /* It is, or may be, one of the model's weights. */
  int is_lost;   /* To damage. */
} tensormount_skipped;

typedef struct tensormount_file {
  tensormount_text path;
  uint64_t size;
  const char* version; /* Differs if it has changed since another listing. */
} tensormount_file;

const tensormount_summary* tensormount_describe(const tensormount_model* model);
/* These return NULL past the end. Tensors are in the order of their files. */
const tensormount_tensor* tensormount_tensor_at(const tensormount_model* model, size_t index);
const tensormount_metadata* tensormount_metadata_at(const tensormount_model* model, size_t index);
const tensormount_skipped* tensormount_skipped_at(const tensormount_model* model, size_t index);
/* Of the first tensor with that name. */
tensormount_error* tensormount_find_tensor(const tensormount_model* model, const char* name, size_t* index);
/* The files of the pack or folder, or else the model's own. The first call lists them. Past the end, `file` is NULL. */
tensormount_error* tensormount_file_at(const tensormount_model* model, size_t index, const tensormount_file** file);

typedef enum tensormount_subject {
  TENSORMOUNT_TENSOR = 0,        /* A tensor's bytes, as a mount has them. */
  TENSORMOUNT_TENSOR_AS_F32 = 1, /* Its values as floats in C order, also if it is quantised. */
  TENSORMOUNT_FILE = 2
} tensormount_subject;

/* `size` bytes from `offset`. With a `rank`, that run is repeated counts[i] times along each axis of a grid,
 * strides[i] bytes apart, and the runs go into `buffer` one after another in C order. */
typedef struct tensormount_range {
  tensormount_subject subject;
  size_t index;
  uint64_t offset;
  uint64_t size;
  void* buffer;
  size_t rank;
  const uint64_t* counts;
  const uint64_t* strides;
} tensormount_range;

/* Reads all of the ranges, checked and on all cores. After a failure their buffers may hold anything. */
tensormount_error* tensormount_read(const tensormount_model* model, const tensormount_range* ranges, size_t count,
                                    tensormount_stop* stop);

/* The oldest warning that has not been taken, such as of damage that parity has healed, or NULL. */
const char* tensormount_take_warning(tensormount_model* model);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
