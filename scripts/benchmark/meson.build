executable('ceiling', 'ceiling.cc', cpp_args: '-DFUSE_USE_VERSION=312', dependencies: dependency('fuse3'))
