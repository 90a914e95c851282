preload_plugin = shared_module('plugin', 'plugin.c', include_directories: internal_includes)
preload_environment = {
  'ADVERB': adverb_program.full_path(),
  'PLUGIN': preload_plugin.full_path(),
}
preload_needs = [adverb_program, preload_library, preload_plugin]

foreach name, options : {
  'tree': {'links': [ibverbs], 'suite': ['preload', 'sanitize']},
  'netlink': {'links': [ibverbs, mnl], 'suite': ['preload', 'sanitize']},
  'lookup': {'links': [ibverbs_headers], 'suite': ['preload', 'sanitize']},
  # The sanitizers' runtimes have threads, a heap and hooks of their own.
  'bystander': {'links': [], 'suite': ['preload']},
  'cm_device': {'links': [], 'suite': ['preload']},
}
  program = executable(
    'test_preload_' + name,
    'test_' + name + '.c',
    dependencies: [test_support] + options['links'],
  )
  test(
    'preload_' + name,
    adverb_program,
    args: ['run', '--', program],
    env: preload_environment,
    depends: preload_needs,
    suite: options['suite'],
    timeout: 300,
  )
endforeach

# The system's programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

foreach variable, program : {
  'GETENV': executable('getenv', 'getenv.c'),
  'PROBE': executable('probe', 'probe.c', dependencies: ibverbs),
  'SANITIZED_PROBE': executable(
    'sanitized_probe',
    'probe.c',
    dependencies: ibverbs,
    c_args: '-fsanitize=address',
    link_args: '-fsanitize=address',
  ),
  'STATIC': executable('static', 'static.c', link_args: '-static'),
}
  preload_environment += {variable: program.full_path()}
  preload_needs += program
endforeach

foreach script : ['hidden', 'launcher', 'programs', 'scripts']
  test(
    'preload_' + script,
    find_program(script + '.sh'),
    env: preload_environment,
    depends: preload_needs,
    suite: 'preload',
    timeout: 900,
  )
endforeach
