test_includes = include_directories('..')
test_support = declare_dependency(
  link_with: static_library(
    'test_support',
    'census.c',
    'container.c',
    'harness.c',
    'pattern.c',
    'peer.c',
    'prng.c',
    'shortage.c',
    include_directories: test_includes,
    dependencies: [util, cmocka],
  ),
  include_directories: test_includes,
  dependencies: [util, cmocka],
)

without_process_vm = executable('without_process_vm', 'without_process_vm.c', dependencies: seccomp)

test(
  'support',
  executable('test_support', 'test_support.c', dependencies: test_support),
  suite: ['util', 'sanitize'],
)
