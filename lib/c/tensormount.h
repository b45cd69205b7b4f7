/* Reads any model that the tensormount command does, and saves packs, in the caller's process. docs/library.md has an
 * example.
 *
 * Any thread may call any function at any time, except that a model must not be in use when it is closed. A model is of
 * no use in a forked child, which opens its own. The library installs no signal handler and writes to no stream. */
#ifndef TENSORMOUNT_H_
#define TENSORMOUNT_H_

#include <stddef.h>
#include <stdint.h>

/* Later versions only add: functions, values of an enum, and members at the end of a struct. Set to zero every member
 * that you do not use, as an initialiser does. A function that takes a struct from its caller is a macro that passes
 * the struct's size too, so a program works with any later library, and with an earlier one if it uses nothing new. */
#define TENSORMOUNT_API_VERSION 2

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

int tensormount_api_version(void);
/* The release's version, such as "0.1.0". */
const char* tensormount_version(void);

typedef enum tensormount_error_kind {
  TENSORMOUNT_ABSENT = 1,      /* The thing asked for certainly does not exist. */
  TENSORMOUNT_REFUSED = 2,     /* It may exist, but access or the operation is not allowed. */
  TENSORMOUNT_TEMPORARY = 3,   /* The server is busy, the file has changed, or the system is short of something. */
  TENSORMOUNT_DAMAGED = 4,     /* The bytes are wrong, cut short, or on a bad sector. */
  TENSORMOUNT_UNSUPPORTED = 5, /* The file may be valid, but tensormount does not handle it, or it exceeds a limit. */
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

/* A cancellation token: another thread can use it to stop the calls that it was passed to. It may always be NULL. */
typedef struct tensormount_stop tensormount_stop;

tensormount_error* tensormount_stop_new(tensormount_stop** stop);
void tensormount_stop_request(tensormount_stop* stop);
void tensormount_stop_free(tensormount_stop* stop);
/* The progress, in bytes of work, of the save that `stop` was passed to. The total may still grow. Use a separate
 * token for each save. */
void tensormount_stop_progress(const tensormount_stop* stop, uint64_t* done, uint64_t* total);

/* Text from a model: any bytes, with a NUL after them. */
typedef struct tensormount_text {
  const char* data;
  size_t size;
} tensormount_text;

/* The data that a model returns stays valid until the model is closed. */
typedef struct tensormount_model tensormount_model;

/* `source` is the command's SOURCE. `options` is NULL, or a NULL-terminated list of arguments as for -o. */
tensormount_error* tensormount_open(const char* source, const char* const* options, tensormount_stop* stop,
                                    tensormount_model** model);
/* The same for any source that a mount can show. A collection, or a pack in which no model opens, has a tree of files
 * but no tensors. */
tensormount_error* tensormount_open_tree(const char* source, const char* const* options, tensormount_stop* stop,
                                         tensormount_model** model);
void tensormount_close(tensormount_model* model);

typedef struct tensormount_summary {
  const char* format;
  size_t tensor_count;
  size_t metadata_count;
  size_t skipped_count; /* Items in the source that are not served as tensors. A loader should check these. */
  const char* version;  /* Differs if any of the model's files has changed since another opening. */
  int is_remote;
  int has_metadata; /* The model has metadata, or at least an empty metadata table. */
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
  int is_lost;   /* It was skipped because of damage. */
} tensormount_skipped;

typedef struct tensormount_file {
  tensormount_text path;
  uint64_t size;
  const char* version; /* Differs if it has changed since another listing. */
} tensormount_file;

/* A file or directory of the tree that a mount would show. */
typedef struct tensormount_entry {
  tensormount_text path; /* Relative to the root. The root's path is empty. */
  int is_directory;
  uint64_t size;
  size_t index; /* Identifies the entry in a tensormount_range. */
} tensormount_entry;

const tensormount_summary* tensormount_describe(const tensormount_model* model);
/* These return NULL past the end. Tensors are in the order of their files. */
const tensormount_tensor* tensormount_tensor_at(const tensormount_model* model, size_t index);
const tensormount_metadata* tensormount_metadata_at(const tensormount_model* model, size_t index);
const tensormount_skipped* tensormount_skipped_at(const tensormount_model* model, size_t index);
/* Finds the index of the first tensor with that name. */
tensormount_error* tensormount_find_tensor(const tensormount_model* model, const char* name, size_t* index);
/* The files of the pack or folder, or else the model's own. The first call lists them. Past the end, `file` is NULL. */
tensormount_error* tensormount_file_at(const tensormount_model* model, size_t index, const tensormount_file** file);

/* If the tree has no such path, that is no error, and `entry` is NULL. */
tensormount_error* tensormount_find_entry(const tensormount_model* model, const char* path,
                                          const tensormount_entry** entry);
/* A directory outside the tree, with the model's config.json, its tokenizer and whatever lies beside them, as the
 * options have changed them. Where no model has opened, it is the folder that was named. */
tensormount_error* tensormount_find_configuration(const tensormount_model* model, const tensormount_entry** entry);
/* Gets a directory's entry at `position`. Past the end, `entry` is NULL. */
tensormount_error* tensormount_entry_at(const tensormount_model* model, const tensormount_entry* directory,
                                        size_t position, const tensormount_entry** entry);

typedef enum tensormount_subject {
  TENSORMOUNT_TENSOR = 0,        /* A tensor's bytes, as a mount has them. */
  TENSORMOUNT_TENSOR_AS_F32 = 1, /* Its values as floats in C order, also if it is quantised. */
  TENSORMOUNT_FILE = 2,
  TENSORMOUNT_ENTRY = 3 /* A file of the tree. */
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
tensormount_error* tensormount_read_sized(const tensormount_model* model, const tensormount_range* ranges, size_t count,
                                          tensormount_stop* stop, size_t range_size);
#define tensormount_read(...) tensormount_read_sized(__VA_ARGS__, sizeof(tensormount_range))

/* Returns the next unread warning, or NULL. An example is damage that was corrected from parity. */
const char* tensormount_take_warning(tensormount_model* model);

/* A tensor in the caller's memory: little-endian elements in C order, with no gaps. */
typedef struct tensormount_array {
  tensormount_text name; /* In UTF-8. It needs no NUL after it. */
  const char* dtype;     /* As safetensors has it: "BF16", "F32". */
  size_t rank;
  const uint64_t* shape;
  const void* data;
  uint64_t size; /* In bytes. */
} tensormount_array;

typedef struct tensormount_save_options {
  const tensormount_text* metadata; /* NULL, or keys and values in turn. */
  size_t metadata_count;            /* The number of pairs. */
  const char* const* bases;         /* NULL, or a NULL-terminated list of SOURCEs to store differences from. */
  const char* const* options;       /* As for tensormount_open. */
  unsigned parity;                  /* As a percentage. */
  int smallest;
  uint64_t shard_size; /* Or 0 for one file. */
} tensormount_save_options;

typedef struct tensormount_saved {
  uint64_t size;               /* Of the model.safetensors in the pack. */
  uint64_t stored_size;        /* Of the pack. */
  const char* report;          /* What `tensormount pack --json` prints. */
  const char* const* warnings; /* A NULL-terminated list. */
} tensormount_saved;

/* Writes a pack that holds the arrays as model.safetensors, and reads it back. Only then does it replace what is at
 * `path`. `options` may be NULL, and so may `saved`; otherwise free the result with tensormount_saved_free. */
tensormount_error* tensormount_save_sized(const char* path, const tensormount_array* arrays, size_t count,
                                          const tensormount_save_options* options, tensormount_stop* stop,
                                          tensormount_saved** saved, size_t array_size, size_t options_size);
#define tensormount_save(...) \
  tensormount_save_sized(__VA_ARGS__, sizeof(tensormount_array), sizeof(tensormount_save_options))
void tensormount_saved_free(tensormount_saved* saved);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
