//! Reads the input as a configuration document. If it is accepted, it must be possible to write it
//! out and read it back unchanged.
#![no_main]

use colossus_sdk::Config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(config) = Config::from_yaml(text) {
        let written = config.to_yaml().unwrap();
        let read_back = Config::from_yaml(&written).unwrap();
        assert_eq!(read_back.to_yaml().unwrap(), written);
    }
});
