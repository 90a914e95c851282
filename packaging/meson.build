pkgconfig = import('pkgconfig')
foreach name, about : {
  'adverb': ['Tagged messages, put and get over RDMA', []],
  'adverb-device': ['A software RDMA device', ['libibverbs']],
}
  pkgconfig.generate(
    name: name,
    description: about[0],
    requires: about[1],
    # So that a program runs from any prefix, with no ldconfig.
    libraries: ['-L${libdir}', '-l' + name] + (get_option('prefix') == '/usr' ? [] : ['-Wl,-rpath,${libdir}']),
  )
endforeach

foreach name : ['adverb-config.cmake', 'adverb-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'version': meson.project_version(),
      'major': version_parts[0],
      'libdir': get_option('prefix') / get_option('libdir'),
      'includedir': get_option('prefix') / get_option('includedir'),
    },
    install_dir: get_option('libdir') / 'cmake' / 'adverb',
  )
endforeach

meson.add_install_script(
  'man_pages.py',
  meson.project_source_root() / 'include',
  get_option('mandir'),
  meson.project_version(),
  meson.is_cross_build() ? [] : [adverb_program.full_path()],
)
install_data(
  'completion.sh',
  rename: 'adverb',
  install_dir: get_option('datadir') / 'bash-completion' / 'completions',
)
install_data('../LICENSE', '../README.md', install_dir: get_option('datadir') / 'doc' / 'adverb')
install_subdir('../docs', install_dir: get_option('datadir') / 'doc' / 'adverb')
