msg_includes = include_directories('.')
msg_dependencies = [test_support, adverb, threads]
msg_rig = static_library(
  'msg_rig',
  'rig/buffer.c',
  'rig/expect.c',
  'rig/message.c',
  'rig/node.c',
  'rig/remote.c',
  'rig/runner.c',
  'rig/tcp.c',
  'rig/traffic.c',
  'rig/transport.c',
  include_directories: msg_includes,
  dependencies: msg_dependencies,
)

msg_sources = {
  'data': files(
    'data/atomics.c',
    'data/atomic_arrays.c',
    'data/awkward_memory.c',
    'data/batches.c',
    'data/cancel.c',
    'data/copy_paths.c',
    'data/floods.c',
    'data/matching.c',
    'data/model.c',
    'data/one_sided.c',
    'data/probing.c',
    'data/serving.c',
    'data/shapes.c',
  ),
  'control': files(
    'control/connecting.c',
    'control/counters.c',
    'control/credit.c',
    'control/ending.c',
    'control/fast_path.c',
    'control/hosting.c',
    'control/opening.c',
    'control/progress.c',
    'control/scale.c',
    'control/shared_port.c',
    'control/threads.c',
    'control/waiting.c',
  ),
  'faults': files(
    'faults/bad_packets.c',
    'faults/broken_links.c',
    'faults/bundles.c',
    'faults/failing_verbs.c',
    'faults/late_polls.c',
    'faults/pinning.c',
    'faults/processes.c',
    'faults/redials.c',
    'faults/socket_spy.c',
    'faults/spy.c',
    'faults/tap.c',
  ),
  'devices': files(
    'devices/injected.c',
    'devices/registration.c',
    'devices/sharing.c',
    'devices/simulation.c',
    'faults/socket_spy.c',
  ),
  'wire': msg_wire_sources + files(
    'wire/by_hand.c',
    'wire/formats.c',
    'wire/gathering.c',
    'wire/rings.c',
    'wire/scripted.c',
    'wire/soundness.c',
    'wire/streams.c',
  ),
  'computing': files('computing.c'),
  'large': files('large.c'),
  'adapter': files( # for the Soft-RoCE guest
    '../interop/adapter/adapter.c',
    '../interop/adapter/pinning.c',
    '../interop/adapter/replaced_pages.c',
  ),
}

msg_tests = {}
foreach name, sources : msg_sources
  msg_tests += {
    name: executable(
      'test_msg_' + name,
      sources,
      include_directories: msg_includes,
      link_with: msg_rig,
      dependencies: [msg_dependencies, name == 'devices' ? device : ibverbs_headers, isal],
      export_dynamic: true, # for faults/spy.c
    ),
  }
endforeach

# The suites that need only the public API: on each transport, and then in other surroundings.
msg_long = {'suite': 'long', 'timeout': 600}
msg_udp = {'suite': 'udp', 'timeout': 600}
foreach name : ['data', 'control']
  program = msg_tests[name]
  foreach transport : ['shm', 'tcp', 'adverb0']
    test(
      'msg-@0@-@1@'.format(name, transport),
      program,
      env: ['ADVERB_DEVICE=' + transport],
      suite: ['msg', 'sanitize'],
      timeout: 600,
    )
  endforeach
  test(
    'msg-@0@-system'.format(name),
    adverb_program,
    args: ['run', '--', program],
    env: ['ADVERB_DEVICE=system'],
    depends: preload_library,
    kwargs: msg_long,
  )
  test('msg-@0@-xrc'.format(name), program, env: ['ADVERB_TUNE=sharing=xrc'], kwargs: msg_long)
  test('msg-@0@-udp'.format(name), on_udp, args: program, kwargs: msg_udp)
endforeach

msg_data = msg_tests['data']
test('msg-data-udp-loss', on_udp, args: [with_loss, msg_data], kwargs: msg_udp)
test('msg-data-udp-lost-refusals', on_udp, args: ['--lose', 'refusals', msg_data], kwargs: msg_udp)
foreach mode : ['bounce', 'cache']
  test('msg-data-' + mode, msg_data, env: ['ADVERB_TUNE=registration=' + mode], kwargs: msg_long)
endforeach
# data/copy_paths.c checks that each of these runs takes the path that it is left.
foreach path : ['ring', 'process_vm']
  test('msg-data-' + path, msg_data, env: ['ADVERB_COPY=' + path], kwargs: msg_long)
endforeach
foreach transport : ['shm', 'adverb0']
  test(
    'msg-data-seccomp-' + transport,
    without_process_vm,
    args: msg_data,
    env: ['ADVERB_DEVICE=' + transport],
    kwargs: msg_long,
  )
endforeach

test('msg-computing', msg_tests['computing'], priority: 1, kwargs: msg_long)
test(
  'msg-unloading',
  executable('test_msg_unloading', 'unloading.c', dependencies: test_support),
  env: {'LIBRARY': adverb_library.full_path()},
  depends: adverb_library,
  suite: 'msg',
)

msg_common = {'suite': ['msg'], 'timeout': 600}
foreach name : ['wire']
  test('msg-' + name, msg_tests[name], suite: ['msg', 'sanitize'], timeout: 600)
  test(
    'msg-@0@-system'.format(name),
    adverb_program,
    args: ['run', '--', msg_tests[name]],
    env: ['ADVERB_DEVICE=system'],
    depends: preload_library,
    kwargs: msg_common,
  )
  test('msg-@0@-udp'.format(name), on_udp, args: msg_tests[name], suite: 'udp', timeout: 600)
endforeach

foreach name : ['faults', 'devices']
  program = msg_tests[name]
  foreach transport : ['shm', 'tcp', 'adverb0']
    test(
      'msg-@0@-@1@'.format(name, transport),
      program,
      env: ['ADVERB_DEVICE=' + transport],
      suite: ['msg', 'sanitize'],
      timeout: 600,
    )
  endforeach
  test(
    'msg-@0@-system'.format(name),
    adverb_program,
    args: ['run', '--', program],
    env: ['ADVERB_DEVICE=system'],
    depends: preload_library,
    kwargs: msg_long,
  )
  test('msg-@0@-udp'.format(name), on_udp, args: program, kwargs: msg_udp)
endforeach

msg_faults = msg_tests['faults']
foreach path : ['ring', 'process_vm']
  test('msg-faults-' + path, msg_faults, env: ['ADVERB_COPY=' + path], kwargs: msg_long)
endforeach
test('msg-faults-seccomp', without_process_vm, args: msg_faults, kwargs: msg_long)
foreach transport, runs : {'shm': '100', 'tcp': '100', 'adverb0': '50'}
  test(
    'msg-simulation-' + transport,
    msg_tests['devices'],
    args: '*storm',
    env: {'ADVERB_DEVICE': transport, 'ADVERB_TEST_RUNS': runs},
    kwargs: msg_long,
  )
endforeach

executable(
  'apart',
  'apart.c',
  include_directories: msg_includes,
  link_with: msg_rig,
  dependencies: msg_dependencies,
)
soak = executable(
  'soak',
  'soak/main.c',
  'soak/resets.c',
  'soak/worker.c',
  'rig/transport.c',
  include_directories: msg_includes,
  export_dynamic: true, # for soak/resets.c
  dependencies: [msg_dependencies, device],
)
foreach name : ['shm', 'tcp']
  test('msg-wire-' + name, msg_tests['wire'], env: ['ADVERB_DEVICE=' + name], kwargs: msg_common)
endforeach
foreach name : ['shm', 'tcp', 'adverb0']
  soak_device = ['ADVERB_DEVICE=' + name]
  test('msg-soak-' + name, soak, args: '2', env: soak_device, suite: ['msg', 'sanitize'], timeout: 600)
  test('msg-soak-long-' + name, soak, args: '12', env: soak_device, suite: 'long', timeout: 600)
endforeach
test('msg-soak-xrc', soak, args: '8', env: ['ADVERB_TUNE=sharing=xrc'], suite: 'long', timeout: 600)
test('msg-soak-udp', on_udp, args: [soak, '10'], suite: 'udp', timeout: 600)

subdir('deploy')

test('msg-large', msg_tests['large'], suite: 'long', timeout: 600)
