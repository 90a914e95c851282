foreach topic : ['capture', 'clients', 'faults']
  program = executable(
    'test_' + topic,
    'test_@0@.c'.format(topic),
    '../../src/diagnose/terms.c',
    dependencies: device_rig,
  )
  test('diagnose-' + topic, program, suite: ['diagnose', 'sanitize'], timeout: 300)
  test('diagnose-@0@-udp'.format(topic), on_udp, args: program, suite: 'udp', timeout: 300)
endforeach

mistakes = executable('mistakes', 'mistakes.c', dependencies: device_rig)
under_valgrind = executable('under_valgrind', 'under_valgrind.c', dependencies: device_rig)
diagnose_script = {
  'env': cli_environment + {
    'MISTAKES': mistakes.full_path(),
    'UNDER_VALGRIND': under_valgrind.full_path(),
    'WITHOUT_PROCESS_VM': without_process_vm.full_path(),
  },
  'depends': [adverb_program, preload_library, mistakes, under_valgrind, without_process_vm],
  'timeout': 300,
}

foreach name : ['bad_input', 'mistakes']
  test('diagnose-' + name, find_program(name + '.sh'), suite: ['diagnose', 'sanitize'], kwargs: diagnose_script)
endforeach
test('diagnose-mistakes-long', find_program('mistakes.sh'), args: '--long', suite: ['long', 'sanitize'], kwargs: diagnose_script)

# The stock programs do not bring the runtime that a sanitized preload needs.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

test('diagnose-stock-check', find_program('check.sh'), args: hasty_clock, suite: 'diagnose', kwargs: diagnose_script)
foreach name, suite : {'capture': 'diagnose', 'faults': 'diagnose', 'guide': 'long', 'status': 'diagnose', 'valgrind': 'long'}
  test('diagnose-stock-' + name, find_program(name + '.sh'), suite: suite, kwargs: diagnose_script)
endforeach
foreach name : ['capture', 'status']
  test('diagnose-stock-@0@-long'.format(name), find_program(name + '.sh'), args: '--long', suite: 'long', kwargs: diagnose_script)
endforeach
foreach name : ['capture', 'faults', 'mistakes', 'status', 'valgrind']
  test('diagnose-@0@-script-udp'.format(name), on_udp, args: [files(name + '.sh'), '--all'], suite: 'udp', kwargs: diagnose_script)
endforeach
