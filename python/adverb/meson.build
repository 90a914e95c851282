# The build folder gets a whole package, so that tests need only PYTHONPATH.
package_files = files(
  '__init__.py',
  '_atomics.py',
  '_blocking.py',
  '_closing.py',
  '_common.py',
  '_core.pyi',
  '_driver.py',
  '_errors.py',
  'aio.py',
  'py.typed',
)
foreach file : package_files
  python_package += fs.copyfile(file)
endforeach

python_package += shared_module(
  '_core',
  python_core_sources,
  name_prefix: '',
  name_suffix: 'abi3.so',
  c_args: ['-isystem', python.get_path('include')],
  include_directories: internal_includes,
  dependencies: [adverb, threads],
  # meson-python 0.12 packs the file as it was built, not as installed.
  link_args: get_option('wheel') ? '-Wl,-rpath,$ORIGIN' : [],
  gnu_symbol_visibility: 'hidden',
  install: get_option('wheel'),
  install_dir: python.get_install_dir(subdir: 'adverb'),
)

if get_option('wheel')
  python.install_sources(package_files, subdir: 'adverb')
endif
