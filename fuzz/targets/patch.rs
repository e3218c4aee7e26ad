//! Previews the input as a patch, which must neither panic nor change the file.
//!
//! The input is a patch, then a NUL, then the contents of the file `a`.
#![no_main]

use colossus_fuzz::{WORKSPACE, block_on, open};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (patch, contents) = text.split_once('\0').unwrap_or((text, "one\ntwo\nthree\n"));
    let file = WORKSPACE.path().join("a");
    std::fs::write(&file, contents).unwrap();

    let colossus = block_on(open().file_tools()).unwrap();
    let arguments = serde_json::json!({"patch": patch});
    let _ = block_on(colossus.call_tool("patch.preview", arguments));
    assert_eq!(std::fs::read_to_string(file).unwrap(), contents);
});
