if python_package.length() == 0
  test('python', find_program('sh'), args: ['-c', 'echo "skipped: no headers of Python 3.11 or later"; exit 77'])
  subdir_done()
endif

test(
  'python',
  python,
  args: ['-B', '-m', 'pytest', '-q', meson.current_source_dir()],
  env: {
    'PYTHONPATH': meson.project_build_root() / 'python',
    'EXAMPLES': meson.project_build_root() / 'examples',
  },
  depends: python_package + examples,
  suite: 'python',
  timeout: 300,
)

foreach way : ['wheel', 'git_url']
  test(
    'python-install-' + way,
    find_program('install.sh'),
    args: 'test_' + way,
    env: {
      'PYTHON': python.full_path(),
      'SOURCE': meson.project_source_root(),
      'VERSION': meson.project_version(),
    },
    suite: 'long',
    timeout: 900,
  )
endforeach
