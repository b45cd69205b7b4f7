project(
  'tensormount',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'optimization=2',
    'debug=false',
    # Each layer is compiled as one file, which is quickest from nothing. scripts/test turns that off for development.
    'unity=on',
    'unity_size=1000',
  ],
)

for_pip = get_option('for_pip')
cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-D_FILE_OFFSET_BITS=64',
  '-DTENSORMOUNT_VERSION="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-Wnon-virtual-dtor',
  # Dequantised values must not depend on whether the processor can fuse a multiply and an add.
  '-ffp-contract=off',
  cpp.get_supported_arguments('-ftree-vectorize'),
  '-Wno-missing-field-initializers',
  # GCC 12 warns of overlaps that cannot happen in std::string's own code.
  cpp.get_supported_arguments('-Wno-restrict'),
  # GCC 13 takes any reference that is returned from a call with a temporary argument for a dangling one.
  cpp.get_supported_arguments('-Wno-dangling-reference'),
  cpp.get_supported_arguments('-Wthread-safety'),
  language: 'cpp',
)

subdir('schemas')
subdir('lib')
subdir('fs')

program = executable('tensormount', dependencies: program_dep, install: not for_pip)

subdir('lib/python')

if not for_pip
  # The same program: it takes mount(8)'s arguments when called by this name.
  install_symlink(
    'mount.tensormount',
    install_dir: get_option('mount_helper_dir'),
    pointing_to: get_option('prefix') / get_option('bindir') / 'tensormount',
  )

  man = get_option('mandir')
  share = get_option('datadir')
  custom_target(
    'manual',
    input: 'scripts/make_manual.py',
    output: ['tensormount.1', 'mount.tensormount.8', 'tensormount.bash', 'tensormount.fish', '_tensormount'],
    command: [find_program('python3'), '@INPUT@', program, '@OUTDIR@'],
    install: true,
    install_dir: [
      man / 'man1',
      man / 'man8',
      share / 'bash-completion/completions',
      share / 'fish/vendor_completions.d',
      share / 'zsh/site-functions',
    ],
  )
  install_data('README.md', 'CHANGELOG.md', install_dir: share / 'doc/tensormount')
  install_subdir('docs', install_dir: share / 'doc/tensormount')

  install_headers('lib/c/tensormount.h')
  import('pkgconfig').generate(
    name: 'tensormount',
    description: 'Reads the tensors of a machine-learning model in any format',
    libraries: ['-L${libdir}', '-ltensormount'],
  )
endif

if get_option('benchmarks')
  subdir('scripts/benchmark')
endif
if get_option('tests')
  subdir('tests')
endif
