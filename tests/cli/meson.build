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

cli_script = {
  'depends': [adverb_program, preload_library, short_transfer] + examples,
  'timeout': 900,
  # Started last, these would leave the other cores idle.
  'priority': 1,
}

# A name is the script, then "long" for its slow tests, or the device if it is not shm.
foreach name, suites : {
  'bench': ['cli', 'sanitize'],
  'bench_long': ['long', 'sanitize'],
  'cat': ['cli', 'sanitize'],
  'cat_tcp': ['long'],
  'cat_adverb0': ['long'],
  'command': ['cli'],
  'examples': ['cli', 'sanitize'],
  'examples_tcp': ['cli'],
  'examples_adverb0': ['cli'],
  'large': ['long'],
  'make': ['cli'],
  'make_long': ['long'],
  'operator': ['cli', 'sanitize'],
}
  words = name.split('_')
  is_long = words.get(1, '') == 'long'
  test(
    'cli_' + name,
    find_program(words[0] + '.sh'),
    args: is_long ? '--long' : [],
    env: cli_environment + {'ADVERB_DEVICE': is_long ? 'shm' : words.get(1, 'shm')},
    suite: suites,
    kwargs: cli_script,
  )
endforeach

test(
  'cli_compare',
  find_program('test_compare.py'),
  env: {'PYTHONPATH': meson.project_source_root() / 'bench', 'PYTHONDONTWRITEBYTECODE': '1'},
  suite: 'cli',
)
