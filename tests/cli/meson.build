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

foreach script, suites : {
  'bench': ['cli', 'sanitize'],
  'cat': ['cli', 'sanitize'],
  'command': ['cli'],
  'examples': ['cli', 'sanitize'],
  'large': ['large'],
  'make': ['cli'],
  'operator': ['cli', 'sanitize'],
}
  test(
    'cli_' + script,
    find_program(script + '.sh'),
    env: cli_environment,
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
