//! Content hashes.

use std::fmt::{self, Debug, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::fs::{BOM, MAX_TEXT_BYTES, is_absent};

/// The first 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(u128);

impl Digest {
    /// Hashes the exact bytes.
    pub fn hash_bytes(bytes: impl AsRef<[u8]>) -> Self {
        blake3::hash(bytes.as_ref()).into()
    }

    /// Hashes a file's content so that a BOM or CRLF line endings in text do not affect the digest.
    /// Content larger than [`MAX_TEXT_BYTES`] is treated as binary.
    pub fn hash_content(bytes: &[u8]) -> Self {
        let body = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes);
        let is_normalized = || body.len() == bytes.len() && memchr::memchr(b'\r', body).is_none();
        if bytes.len() > MAX_TEXT_BYTES || is_normalized() {
            return Self::hash_bytes(bytes);
        }
        match std::str::from_utf8(body) {
            Ok(text) => Self::hash_bytes(text.replace("\r\n", "\n")),
            Err(_) => Self::hash_bytes(bytes),
        }
    }

    /// [`Digest::hash_content`] of a file, or `None` when it is absent. A large file is streamed.
    pub fn hash_file(path: &Path) -> crate::Result<Option<Self>> {
        let hash = |mut file: File| {
            let mut bytes = Vec::with_capacity(1 << 14);
            (&mut file).take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            if bytes.len() <= MAX_TEXT_BYTES {
                return Ok(Self::hash_content(&bytes));
            }
            Ok(blake3::Hasher::new().update(&bytes).update_reader(file)?.finalize().into())
        };
        match File::open(path).and_then(hash) {
            Err(error) if is_absent(&error) => Ok(None),
            result => result.map(Some).map_err(|error| crate::Error::io("read", path, error)),
        }
    }

    /// Hashes `parts` with length prefixes, so that their boundaries affect the digest.
    pub fn hash_parts<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> Self {
        let mut joined = Vec::with_capacity(256);
        for part in parts {
            joined.extend((part.as_ref().len() as u64).to_le_bytes());
            joined.extend(part.as_ref());
        }
        Self::hash_bytes(joined)
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(u128::from_be_bytes(std::array::from_fn(|index| hash.as_bytes()[index])))
    }
}

impl Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", self.0)
    }
}

impl Debug for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.to_bytes().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let hex = <&str>::deserialize(deserializer)?;
            u128::from_str_radix(hex, 16)
                .map(Self)
                .map_err(|_| de::Error::custom("expected a hash in hexadecimal"))
        } else {
            <[u8; 16]>::deserialize(deserializer).map(Self::from_bytes)
        }
    }
}
