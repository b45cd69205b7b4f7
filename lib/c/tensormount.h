/* The C API of tensormount. It runs in the caller's process, reads every model that the tensormount command can read,
 * and saves packs. docs/library.md has an example.
 *
 * Any thread may call any function at any time, except that a model must not be in use when it is closed. A forked
 * child cannot use its parent's models, and must open them again. The library installs no signal handler, and prints
 * nothing. */
#ifndef TENSORMOUNT_H_
#define TENSORMOUNT_H_

#include <stddef.h>
#include <stdint.h>

/* Later versions of the API will only add functions, enum values, and members at the end of a struct. Set every struct
 * member that you do not use to zero, as an initialiser does.
 *
 * A function that takes a struct from its caller is a macro that also passes the struct's size. So a program works with
 * any later library. It works with an earlier library too, if it uses nothing that was added since. */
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
  TENSORMOUNT_REFUSED = 2,     /* Access is denied, or the operation is not allowed. */
  TENSORMOUNT_TEMPORARY = 3,   /* The server is busy, the file has changed, or the system is short of a resource. */
  TENSORMOUNT_DAMAGED = 4,     /* The bytes are wrong, cut short, or on a bad sector. */
  TENSORMOUNT_UNSUPPORTED = 5, /* The file may be valid, but tensormount does not handle it, or it exceeds a limit. */
  TENSORMOUNT_USAGE = 6,       /* The request is invalid, such as a bad argument or option. */
  TENSORMOUNT_STOPPED = 7,
  TENSORMOUNT_OUT_OF_MEMORY = 8,
  TENSORMOUNT_OTHER = 9
} tensormount_error_kind;

/* A function that can fail returns NULL on success. On failure it returns this struct, which the caller must free. */
typedef struct tensormount_error {
  tensormount_error_kind kind;
  const char* message; /* "file: cause; remedy", in UTF-8 that is safe to print. */
} tensormount_error;

void tensormount_error_free(tensormount_error* error);

/* A cancellation token. Pass it to a call, and another thread can stop that call with tensormount_stop_request. Every
 * function that takes a token also accepts NULL. */
typedef struct tensormount_stop tensormount_stop;

tensormount_error* tensormount_stop_new(tensormount_stop** stop);
void tensormount_stop_request(tensormount_stop* stop);
void tensormount_stop_free(tensormount_stop* stop);
/* Gets the progress, in bytes, of the tensormount_save call that was given `stop`. The total may still grow. Use a
 * separate token for each save. */
void tensormount_stop_progress(const tensormount_stop* stop, uint64_t* done, uint64_t* total);

/* A string from a model file. It may contain any bytes, and is followed by a NUL. */
typedef struct tensormount_text {
  const char* data;
  size_t size;
} tensormount_text;

/* An open model. Pointers that functions return for a model stay valid until the model is closed. */
typedef struct tensormount_model tensormount_model;

/* Opens a model. `source` is any path or URL that the tensormount command accepts. `options` is NULL, or a
 * NULL-terminated list of strings as passed to the command's -o flag. */
tensormount_error* tensormount_open(const char* source, const char* const* options, tensormount_stop* stop,
                                    tensormount_model** model);
/* Like tensormount_open, but accepts anything that can be mounted. That includes a folder of several models (with the
 * option "collection"), and a pack that holds no readable model. Those two have a tree of files but no tensors. */
tensormount_error* tensormount_open_tree(const char* source, const char* const* options, tensormount_stop* stop,
                                         tensormount_model** model);
void tensormount_close(tensormount_model* model);

typedef struct tensormount_summary {
  const char* format;
  size_t tensor_count;
  size_t metadata_count;
  size_t skipped_count; /* Items in the model's files that are not served as tensors. A loader should check them. */
  const char* version;  /* Differs between two opens if any of the model's files has changed. */
  int is_remote;
  int has_metadata; /* The model has metadata, or at least an empty metadata table. */
} tensormount_summary;

typedef struct tensormount_tensor {
  tensormount_text name; /* Not necessarily unique. */
  const char* dtype;     /* As `tensormount ls` prints it, such as "BF16" or "Q4_K". */
  size_t rank;
  const uint64_t* shape;
  uint64_t size;     /* In bytes. The data is little-endian. */
  const char* order; /* "row-major" for all but some quantised types. */
} tensormount_tensor;

typedef struct tensormount_metadata {
  tensormount_text key;
  tensormount_text value;
} tensormount_metadata;

typedef struct tensormount_skipped {
  tensormount_text name;
  tensormount_text reason;
  int is_weight; /* The skipped item is, or may be, one of the model's weights. */
  int is_lost;   /* The item was skipped because of damage. */
} tensormount_skipped;

typedef struct tensormount_file {
  tensormount_text path;
  uint64_t size;
  const char* version; /* Differs between two opens if the file has changed. */
} tensormount_file;

/* A file or directory of the tree that a mount would show. */
typedef struct tensormount_entry {
  tensormount_text path; /* Relative to the root. The root's path is empty. */
  int is_directory;
  uint64_t size;
  size_t index; /* Identifies the entry in a tensormount_range. */
} tensormount_entry;

const tensormount_summary* tensormount_describe(const tensormount_model* model);
/* These return NULL if `index` is past the end. Tensors are in the order in which the model's files store them. */
const tensormount_tensor* tensormount_tensor_at(const tensormount_model* model, size_t index);
const tensormount_metadata* tensormount_metadata_at(const tensormount_model* model, size_t index);
const tensormount_skipped* tensormount_skipped_at(const tensormount_model* model, size_t index);
/* Finds the index of the first tensor with that name. */
tensormount_error* tensormount_find_tensor(const tensormount_model* model, const char* name, size_t* index);
/* Gets a file of the pack or folder that was opened. If an ordinary model file was opened, only that model's files are
 * listed. The first call builds the list. If `index` is past the end, `*file` is set to NULL. */
tensormount_error* tensormount_file_at(const tensormount_model* model, size_t index, const tensormount_file** file);

/* Looks up a path in the tree that a mount would show. A missing path is not an error: `*entry` is set to NULL. */
tensormount_error* tensormount_find_entry(const tensormount_model* model, const char* path,
                                          const tensormount_entry** entry);
/* Gets a directory that holds the model's config.json, its tokenizer and the other files beside them. The files reflect
 * any changes that options such as "dequantize" make. If no model could be opened, the result is the folder that
 * `source` named. tensormount_find_entry cannot reach this directory. */
tensormount_error* tensormount_find_configuration(const tensormount_model* model, const tensormount_entry** entry);
/* Gets a directory's entry at `position`. If `position` is past the end, `*entry` is set to NULL. */
tensormount_error* tensormount_entry_at(const tensormount_model* model, const tensormount_entry* directory,
                                        size_t position, const tensormount_entry** entry);

typedef enum tensormount_subject {
  TENSORMOUNT_TENSOR = 0,        /* A tensor's raw bytes, as in a mount. */
  TENSORMOUNT_TENSOR_AS_F32 = 1, /* A tensor's values as float32 in C order, dequantised if necessary. */
  TENSORMOUNT_FILE = 2,
  TENSORMOUNT_ENTRY = 3 /* A file of the tree that a mount would show (a tensormount_entry). */
} tensormount_subject;

/* A request to read `size` bytes at `offset` into `buffer`. `subject` and `index` choose the tensor or file.
 *
 * If `rank` is not 0, the read is strided: it takes `size` bytes at each point of a grid that starts at `offset`. Axis
 * i of the grid has counts[i] points, strides[i] bytes apart. The results fill `buffer` contiguously, in C order. */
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

/* Reads all of the ranges on all cores, and verifies checksums. After a failure the buffers may hold anything. */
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
  const char* dtype;     /* The name that safetensors uses, such as "BF16" or "F32". */
  size_t rank;
  const uint64_t* shape;
  const void* data;
  uint64_t size; /* In bytes. */
} tensormount_array;

typedef struct tensormount_save_options {
  const tensormount_text* metadata; /* NULL, or alternating keys and values. */
  size_t metadata_count;            /* The number of pairs. */
  /* NULL, or a NULL-terminated list of base models (paths or URLs). The pack stores only its differences from them. */
  const char* const* bases;
  const char* const* options; /* As for tensormount_open. */
  unsigned parity;            /* Error-correction data, as a percentage of the pack's size. */
  int smallest;
  uint64_t shard_size; /* The largest size of each file of the pack, or 0 to write a single file. */
} tensormount_save_options;

typedef struct tensormount_saved {
  uint64_t size;               /* The uncompressed size of the model.safetensors in the pack. */
  uint64_t stored_size;        /* The size of the pack. */
  const char* report;          /* What `tensormount pack --json` prints. */
  const char* const* warnings; /* A NULL-terminated list. */
} tensormount_saved;

/* Writes a pack that holds the arrays as model.safetensors. Any file at `path` is replaced only after the new pack has
 * been read back and checked. `options` and `saved` may be NULL. Free `*saved` with tensormount_saved_free. */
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
