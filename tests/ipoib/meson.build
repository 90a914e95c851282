ipoib_core = declare_dependency(sources: ipoib_core_sources, dependencies: [util, isal])

test(
  'ipoib-formats',
  executable('test_formats', 'test_formats.c', dependencies: [test_support, ipoib_core]),
  suite: ['ipoib', 'sanitize'],
)

actor = executable('actor', 'actor.c', dependencies: [device_rig, ipoib_core])
ipoib_environment = {'ADVERB': adverb_program.full_path(), 'ACTOR': actor.full_path()}
ipoib_script = {'depends': [adverb_program, actor], 'timeout': 600, 'priority': 1}
# It has one thread of its own, which leaves ThreadSanitizer nothing to find.
ipoib_suites = ['ipoib'] + (get_option('b_sanitize') == 'thread' ? [] : ['sanitize'])

foreach name : ['command', 'network']
  test('ipoib-' + name, find_program(name + '.sh'), env: ipoib_environment, suite: ipoib_suites, kwargs: ipoib_script)
endforeach
test('ipoib-network-roce', find_program('network.sh'), env: ipoib_environment + {'WIRE_MTU': '1500'}, suite: 'udp', kwargs: ipoib_script)
