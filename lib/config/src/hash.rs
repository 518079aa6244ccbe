//! FNV-1a, which is quick on short text and the same in every release.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasherDefault, Hasher};

/// For the names in the user's own config, which nobody chooses so that they collide.
pub type NameMap<K, V> = HashMap<K, V, BuildHasherDefault<Fnv>>;
pub type NameSet<K> = HashSet<K, BuildHasherDefault<Fnv>>;

/// It is stored, so it must never change.
pub fn stable_hash(bytes: impl Iterator<Item = u8>) -> u64 {
    bytes.fold(Fnv::default().0, mix)
}

fn mix(hash: u64, byte: u8) -> u64 {
    (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
}

pub struct Fnv(u64);

impl Default for Fnv {
    fn default() -> Self {
        Fnv(0xcbf2_9ce4_8422_2325)
    }
}

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().copied().fold(self.0, mix);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
