device_rig = declare_dependency(
  link_with: static_library(
    'device_rig',
    'echo.c',
    'flood.c',
    'rig.c',
    'traffic.c',
    'xrc.c',
    dependencies: [test_support, device],
  ),
  # The inline ibv_query_device_ex() names a function of libibverbs, though it never calls it.
  dependencies: [test_support, device, ibverbs],
)

# ADVERB_TEST_PATH tells a test which way its data must go, and so which memory to use.
copy_paths = {
  'mapped': ['ADVERB_TEST_PATH=mapped'],
  'process_vm': ['ADVERB_TEST_PATH=process_vm', 'ADVERB_COPY=process_vm'],
  'ring': ['ADVERB_TEST_PATH=ring', 'ADVERB_COPY=ring'],
}

# Whether a topic runs once for each copy path.
device_topics = {
  'atomics': true,
  'builders': false,
  'completions': false,
  'containers': false,
  'datagrams': false,
  'death': true,
  'descriptors': false,
  'events': false,
  'extended_cq': false,
  'extensions': false,
  'fork': false,
  'garbage': true,
  'keys': true,
  'lost_memory': true,
  'multicast': false,
  'objects': false,
  'ordering': true,
  'regions': true,
  'requests': false,
  'retries': false,
  'revocation': true,
  'shapes': true,
  'shards': false,
  'sharing': false,
  'srq': false,
  'states': false,
  'uc': true,
  'unreliable': false,
  'versions': false,
  'windows': true,
  'xrc': true,
  'xrc_domains': false,
}

sanitized_on_udp = ['atomics', 'datagrams', 'keys', 'multicast', 'ordering', 'shards', 'states', 'xrc_domains']
# A lost NAK leaves a requester to time out, so the tests of errors are left out.
under_loss = {'atomics': '*_each_*', 'ordering': '*', 'shapes': '*'}

foreach topic, per_path : device_topics
  program = executable('test_' + topic, 'test_@0@.c'.format(topic), dependencies: device_rig)
  udp = {'suite': ['udp'] + (topic in sanitized_on_udp ? ['sanitize'] : []), 'timeout': 300}
  test(topic + '-udp', on_udp, args: program, kwargs: udp)
  if topic in under_loss
    # Without GSO each packet is lost alone, and not with the rest of its burst.
    test(topic + '-udp-loss', on_udp, args: [with_loss, program, under_loss[topic]], env: ['ADVERB_GSO=off'], kwargs: udp)
  endif
  common = {'suite': ['device', 'sanitize'], 'timeout': 300}
  if not per_path
    test(topic, program, kwargs: common)
    continue
  endif
  foreach path, settings : copy_paths
    test('@0@-@1@'.format(topic, path), program, env: settings, kwargs: common)
  endforeach
  test(
    topic + '-seccomp',
    without_process_vm,
    args: program,
    env: ['ADVERB_TEST_PATH=ring'],
    kwargs: common,
  )
endforeach

test(
  'wire',
  on_udp,
  args: executable('test_wire', 'test_wire.c', dependencies: [device_rig, roce_rig]),
  suite: ['device', 'sanitize'],
  timeout: 300,
)
