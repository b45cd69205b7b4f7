fs_layers = {
  'process': files(
    'process/arguments.cc',
    'process/child.cc',
    'process/command_line_wording.cc',
    'process/interrupts.cc',
    'process/limits.cc',
    'process/log.cc',
  ),
  'disk_cache': files(
    'disk_cache/cache_folder.cc',
    'disk_cache/database.cc',
    'disk_cache/database_writer.cc',
    'disk_cache/entry.cc',
    'disk_cache/fault_guard.cc',
    'disk_cache/lmdb.cc',
    'disk_cache/lmdb_cache.cc',
    'disk_cache/reader_number.cc',
    'disk_cache/writer_main.cc',
    'disk_cache/writer_process.cc',
  ),
  'daemon': files(
    'daemon/background.cc',
    'daemon/direct_io.cc',
    'daemon/directory_read_ahead.cc',
    'daemon/file_read_ahead.cc',
    'daemon/filesystem.cc',
    'daemon/inodes.cc',
    'daemon/mount.cc',
    'daemon/mount_point.cc',
    'daemon/mount_status.cc',
    'daemon/read_watch.cc',
    'daemon/replies.cc',
    'daemon/session.cc',
    'daemon/unmount.cc',
    'daemon/user_service.cc',
  ),
  'folder': files(
    'folder/entries.cc',
    'folder/file_converter.cc',
    'folder/file_operations.cc',
    'folder/folder_filesystem.cc',
    'folder/name_operations.cc',
    'folder/supervisor.cc',
  ),
  'cli': files(
    'cli/array_text.cc',
    'cli/cache.cc',
    'cli/cat.cc',
    'cli/command.cc',
    'cli/command_line.cc',
    'cli/convert.cc',
    'cli/diff.cc',
    'cli/extract.cc',
    'cli/info.cc',
    'cli/ls.cc',
    'cli/main.cc',
    'cli/mount.cc',
    'cli/pack.cc',
    'cli/print.cc',
    'cli/progress.cc',
    'cli/repair.cc',
    'cli/restore.cc',
    'cli/session.cc',
    'cli/show.cc',
    'cli/shrink.cc',
    'cli/shrink_folders.cc',
    'cli/shrink_report.cc',
    'cli/shrink_session.cc',
    'cli/stats.cc',
    'cli/store_check.cc',
    'cli/store_command.cc',
    'cli/store_item.cc',
    'cli/store_mount.cc',
    'cli/store_move.cc',
    'cli/store_prune.cc',
    'cli/store_service.cc',
    'cli/store_status.cc',
    'cli/verify.cc',
  ),
}

fs_dep = declare_dependency(
  compile_args: '-DFUSE_USE_VERSION=312',
  include_directories: '.',
  dependencies: [
    lib_dep,
    dependency('fuse3', version: '>=3.14'),
    cpp.find_library('lmdb', has_headers: 'lmdb.h'),
    dependency('spdlog').partial_dependency(includes: true),  # Its library would need a new libstdc++.
  ],
)

fs_libraries = {}
foreach name, sources : fs_layers
  # Nothing in the command line is worth the time that optimising it takes.
  fs_libraries += {name: static_library(name, sources, dependencies: fs_dep, cpp_args: name == 'cli' ? ['-O1'] : [])}
endforeach

disk_cache_dep = declare_dependency(link_with: [fs_libraries['disk_cache'], fs_libraries['process']], dependencies: fs_dep)
program_dep = declare_dependency(link_whole: [fs_libraries['cli'], fs_libraries['folder'], fs_libraries['daemon']], dependencies: disk_cache_dep)
