cm_core = declare_dependency(
  link_with: static_library('cm_core', cm_core_sources, dependencies: [util, ibverbs_headers]),
  dependencies: [test_support, ibverbs_headers],
)
cm_suites = {'suite': ['cm', 'sanitize'], 'timeout': 300}

foreach topic : ['distant', 'messages', 'simulation', 'steps']
  test(
    'cm-' + topic,
    executable('test_' + topic, 'test_@0@.c'.format(topic), dependencies: cm_core),
    kwargs: cm_suites,
  )
endforeach

rdmacm = dependency('librdmacm')
cm_rig = declare_dependency(
  link_with: static_library('cm_rig', 'hosts.c', 'rig.c', dependencies: [test_support, rdmacm]),
  dependencies: [cm_core, rdmacm, ibverbs],
)

test(
  'cm-services',
  executable('test_services', 'test_services.c', dependencies: [test_support, device]),
  kwargs: cm_suites,
)

# For a test that speaks on QP1 itself.
device_parts = static_library(
  'device_parts',
  objects: device_library.extract_all_objects(recursive: false),
)

foreach topic : ['addresses', 'channels', 'connections', 'datagrams', 'hosts', 'peers', 'wire']
  command = [
    'run',
    '--',
    executable(
      'test_' + topic,
      'test_@0@.c'.format(topic),
      dependencies: topic == 'wire' ? [cm_rig, isal] : cm_rig,
      link_with: topic == 'wire' ? device_parts : [],
    ),
  ]
  test('cm-' + topic, adverb_program, args: command, depends: preload_library, kwargs: cm_suites)
  # The others make their own hosts, or test what only one host has, such as news of a death.
  if topic in ['channels', 'connections']
    test(
      'cm-@0@-udp'.format(topic),
      on_udp,
      args: [adverb_program, command],
      depends: preload_library,
      suite: 'udp',
      timeout: 300,
    )
  endif
endforeach

# The stock programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

foreach part : ['multicast', 'perftest', 'pings', 'rsockets', 'tools']
  test(
    'cm-stock-' + part,
    find_program('stock.sh'),
    args: [hasty_clock, part],
    kwargs: stock + {'suite': ['cm', 'stock']},
  )
endforeach
