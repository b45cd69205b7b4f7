package = {'libtensormount.so': library, 'tensormount': program}
foreach name : [
  '__init__.py',
  '__main__.py',
  '_commands.py',
  '_dlpack.py',
  '_errors.py',
  '_file.py',
  '_indexing.py',
  '_model.py',
  '_mount.py',
  '_native.py',
  '_options.py',
  '_pretrained.py',
  '_process.py',
  '_progress.py',
  '_results.py',
  '_safetensors.py',
  '_save.py',
  '_side_files.py',
  '_source.py',
  '_tensor.py',
  '_tree.py',
  'fsspec.py',
  'numpy.py',
  'py.typed',
  'torch.py',
]
  package += {name: files(name)}
endforeach

foreach name, original : package
  custom_target(
    input: original,
    output: name,
    command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'],
    build_by_default: true,
    install: for_pip,
    install_dir: python_folder / 'tensormount',
  )
endforeach
