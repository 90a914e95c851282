short_transfer = shared_module(
  'short_transfer',
  'short_transfer.c',
  include_directories: public_includes,
)

cli_environment = {
  'ADVERB': adverb_program.full_path(),
  'EXAMPLES': meson.project_build_root() / 'examples',
  'SHORT_TRANSFER': short_transfer.full_path(),
  'SOURCE': meson.project_source_root(),
  'VERSION': meson.project_version(),
}

foreach name, suites : {
  'bench': ['cli', 'sanitize'],
  'cat': ['cli', 'sanitize'],
  'cat_tcp': ['cli'],
  'cat_adverb0': ['cli'],
  'command': ['cli'],
  'examples': ['cli', 'sanitize'],
  'large': ['large'],
  'make': ['cli'],
  'operator': ['cli', 'sanitize'],
}
  # The script, then the device if it is not shm.
  words = name.split('_')
  test(
    'cli_' + name,
    find_program(words[0] + '.sh'),
    env: cli_environment + {'ADVERB_DEVICE': words.get(1, 'shm')},
    depends: [adverb_program, preload_library, short_transfer] + examples,
    suite: suites,
    timeout: 900,
    # Started last, these long ones would leave the other cores idle.
    priority: 1,
  )
endforeach

test(
  'cli_compare',
  find_program('test_compare.py'),
  env: {'PYTHONPATH': meson.project_source_root() / 'bench', 'PYTHONDONTWRITEBYTECODE': '1'},
  suite: 'cli',
)
