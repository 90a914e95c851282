if python_package.length() == 0
  test('python', find_program('sh'), args: ['-c', 'echo "skipped: no headers of Python 3.11 or later"; exit 77'])
  subdir_done()
endif

foreach device, suite : {'shm': 'python', 'tcp': 'long', 'adverb0': 'long'}
  test(
    'python-' + device,
    python,
    args: ['-B', '-m', 'pytest', '-q', meson.current_source_dir()],
    env: {
      'ADVERB': adverb_program.full_path(),
      'ADVERB_DEVICE': device,
      'EXAMPLES': meson.project_build_root() / 'examples',
      'PYTHONPATH': meson.project_build_root() / 'python',
    },
    depends: [adverb_program] + python_package + examples,
    suite: suite,
    timeout: 300,
  )
endforeach

test(
  'python-install',
  find_program('install.sh'),
  env: {
    'PYTHON': python.full_path(),
    'SOURCE': meson.project_source_root(),
    'VERSION': meson.project_version(),
  },
  suite: 'long',
  timeout: 900,
)
