project(
  'tensormount',
  'cpp',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'optimization=2', 'debug=false', 'b_staticpic=false'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-D_FILE_OFFSET_BITS=64',
  '-Wnon-virtual-dtor',
  # Dequantised values must not depend on whether the processor can fuse a multiply and an add.
  '-ffp-contract=off',
  cpp.get_supported_arguments('-ftree-vectorize'),
  '-Wno-missing-field-initializers',
  # GCC 12 warns of overlaps that cannot happen in std::string's own code.
  cpp.get_supported_arguments('-Wno-restrict'),
  language: 'cpp',
)

subdir('schemas')
subdir('lib')
subdir('fs')

executable('tensormount', fs_sources, dependencies: fs_dep, install: true)

# The same program: it takes mount(8)'s arguments when called by this name.
install_symlink(
  'mount.tensormount',
  install_dir: get_option('mount_helper_dir'),
  pointing_to: get_option('prefix') / get_option('bindir') / 'tensormount',
)

if get_option('benchmarks')
  subdir('scripts/benchmark')
endif
if get_option('tests')
  subdir('tests')
endif
