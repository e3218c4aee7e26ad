fn main() {
    #[cfg(feature = "window")]
    {
        use tauri_build::{Attributes, WindowsAttributes};

        let key_dialog = include_str!("src/platform/window/windows.rc");
        let windows = WindowsAttributes::new().append_rc_content(key_dialog);
        let attributes = Attributes::new().windows_attributes(windows);
        tauri_build::try_build(attributes).expect("Tauri cannot prepare the build");
    }
}
