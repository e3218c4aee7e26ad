//! An edit keeps a file's owner, its ACL and its other attributes.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use colossus_sdk::ToolStatus::Completed;
use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::json;

use super::{replace, write};
use crate::support::{World, statuses, try_calls};

const ACL: &str = "system.posix_acl_access";

/// Linux's form of an ACL that lets in the owner and user 1234, and shuts out the group.
fn acl() -> Vec<u8> {
    const NOBODY: u32 = u32::MAX;
    let entries: [(u16, u16, u32); 5] = [
        (1, 6, NOBODY),
        (2, 6, 1234),
        (4, 0, NOBODY),
        (16, 6, NOBODY),
        (32, 0, NOBODY),
    ];
    let mut bytes = 2_u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        bytes.extend(
            [
                &tag.to_le_bytes()[..],
                &permissions.to_le_bytes(),
                &id.to_le_bytes(),
            ]
            .concat(),
        );
    }
    bytes
}

#[derive(Debug, PartialEq)]
struct Attributes {
    owner: (u32, u32),
    mode: u32,
    acl: Option<Vec<u8>>,
    note: Option<Vec<u8>>,
}

fn attributes(path: &Path) -> Attributes {
    let extended = |name: &str| {
        let mut value = [0; 256];
        getxattr(path, name, &mut value[..])
            .ok()
            .map(|length| value[..length].to_vec())
    };
    let found = path.metadata().unwrap();
    Attributes {
        owner: (found.uid(), found.gid()),
        mode: found.mode(),
        acl: extended(ACL),
        note: extended("user.note"),
    }
}

#[tokio::test]
async fn an_edit_and_a_rename_keep_the_owner_the_acl_and_other_attributes() {
    let world = World::new();
    world.write("work/pay", "1\n");
    let path = world.path("work/pay");
    setxattr(&path, ACL, &acl(), XattrFlags::empty()).unwrap();
    setxattr(&path, "user.note", b"checked", XattrFlags::empty()).unwrap();
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&path, Some(4321), Some(4322)).unwrap();
    }
    let before = attributes(&path);
    let rename = (
        "patch.apply",
        json!({"patch": "--- a/pay\n+++ b/paid\n@@\n-2\n+3\n"}),
    );
    let results = try_calls(
        world.open_with(json!({})),
        [replace("pay", "1", "2"), rename],
    )
    .await;
    assert_eq!(statuses(&results), [Completed; 2]);
    assert_eq!(world.read("work/paid"), "3\n");
    assert_eq!(attributes(&world.path("work/paid")), before);
}

#[tokio::test]
async fn only_a_new_file_inherits_its_folders_acl() {
    let world = World::new();
    world.write("work/old", "1\n");
    setxattr(
        world.path("work"),
        "system.posix_acl_default",
        &acl(),
        XattrFlags::empty(),
    )
    .unwrap();
    let before = attributes(&world.path("work/old"));
    let results = try_calls(world.open_with(json!({})), [write("old"), write("new")]).await;
    assert_eq!(statuses(&results), [Completed; 2]);
    assert_eq!(attributes(&world.path("work/old")), before);
    assert_eq!(attributes(&world.path("work/new")).acl, Some(acl()));
}
