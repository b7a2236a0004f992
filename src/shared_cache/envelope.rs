//! An entry as it is stored: a version, a hash of its name and content, and the content, deflated.

use std::io::{Read, Write};

use e2e_core::Digest;
use flate2::Compression;

const MAGIC: &[u8] = b"e2e-ai 1\n";
/// The maximum size of an entry, compressed or decompressed.
pub const MAX_BYTES: u64 = 512 << 20;

/// Includes `name`, so that an entry stored under another name fails verification.
fn hash_entry(name: &str, compressed: &[u8]) -> [u8; 16] {
    Digest::hash_parts([name.as_bytes(), &Digest::hash_bytes(compressed).to_bytes()]).to_bytes()
}

pub fn encode_entry(name: &str, content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Compression::fast());
    let compressed =
        encoder.write_all(content).and_then(|()| encoder.finish()).expect("written to memory");
    [MAGIC, &hash_entry(name, &compressed), &compressed].concat()
}

pub fn decode_entry(name: &str, encoded: &[u8]) -> Option<Vec<u8>> {
    let (stored_hash, compressed) = encoded.strip_prefix(MAGIC)?.split_first_chunk()?;
    let mut content = Vec::new();
    let decoder = (*stored_hash == hash_entry(name, compressed))
        .then(|| flate2::read::DeflateDecoder::new(compressed))?;
    let size = decoder.take(MAX_BYTES + 1).read_to_end(&mut content).ok()?;
    (size as u64 <= MAX_BYTES).then_some(content)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(10), ..Default::default() })]
        #[test]
        fn only_an_intact_entry_decodes_and_only_under_its_name(content: Vec<u8>, offset: prop::sample::Index, flip in 1u8..) {
            let mut encoded = encode_entry("a", &content);
            prop_assert_eq!(decode_entry("a", &encoded), Some(content));
            prop_assert_eq!(decode_entry("b", &encoded), None);
            let offset = offset.index(encoded.len());
            prop_assert_eq!(decode_entry("a", &encoded[..offset]), None);
            encoded[offset] ^= flip;
            prop_assert_eq!(decode_entry("a", &encoded), None);
        }
    }
}
