roce_rig = declare_dependency(
  link_with: static_library(
    'roce_rig',
    roce_core_sources,
    '../../src/link/interface/ip_info.c',
    '../../src/link/interface/sge.c',
    'rig/host.c',
    'rig/network.c',
    'rig/stream.c',
    dependencies: [test_support, ibverbs_headers, isal],
  ),
  dependencies: [test_support, ibverbs_headers],
)

foreach topic, suites : {'congestion': [], 'foreign': ['sanitize'], 'simulation': ['sanitize']}
  test(
    'roce-' + topic,
    executable('test_' + topic, 'test_@0@.c'.format(topic), dependencies: roce_rig),
    suite: ['roce'] + suites,
    timeout: 300,
  )
endforeach

pcap = dependency('libpcap', required: get_option('tests'))
if pcap.found()
  test(
    'roce-captures',
    executable('test_captures', 'test_captures.c', cm_core_sources, dependencies: [roce_rig, pcap]),
    env: {'CAPTURES': meson.current_source_dir() / 'captures'},
    suite: ['roce', 'sanitize'],
  )
endif
