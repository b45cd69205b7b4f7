schemas = ['array', 'graph', 'container', 'pack', 'pack1']

schema_files = []
schema_headers = []
foreach schema : schemas
  schema_files += files(schema + '.fbs')
  schema_headers += schema + '_generated.h'
endforeach

schemas_dep = declare_dependency(
  sources: custom_target(
    'schemas',
    input: schema_files,
    output: schema_headers,
    command: [find_program('flatc'), '--cpp', '--scoped-enums', '-o', '@OUTDIR@', '@INPUT@'],
  ),
  # The runtime is headers only.
  dependencies: dependency('flatbuffers').partial_dependency(compile_args: true, includes: true),
)
