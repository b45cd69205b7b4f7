# The package is laid out in the build folder as pip will install it, so that the tests can import it from there.
python_folder = for_pip ? import('python').find_installation().get_install_dir(pure: false) : ''
if for_pip
  install_data('_tensormount_command.py', install_dir: python_folder)
endif
subdir('tensormount')
