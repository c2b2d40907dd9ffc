//! Encrypts the values of one run.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};

use crate::config::client::EncryptionKey;

/// Each use of the user's key gets a key of its own, derived under one of these.
const FOR_VALUES: &str = "opweave temporal: values";
const FOR_DIGESTS: &str = "opweave temporal: digests";
const FOR_ITS_NAME: &str = "opweave temporal: the name of a key";

#[derive(Debug, thiserror::Error)]
pub(super) enum CipherError {
    #[error("it cannot be encrypted")]
    Encrypt,
    #[error("it is damaged, or was encrypted with another key")]
    Decrypt,
}

pub(super) struct Cipher {
    key: RandomizedNonceKey,
    /// Keeps the digest of a source's items from confirming a guess at them.
    pub(super) digest_key: [u8; 32],
}

/// Tells keys apart, and does not give them away.
pub(super) fn name_of(key: &EncryptionKey) -> String {
    blake3::Hash::from(blake3::derive_key(FOR_ITS_NAME, key.0.as_bytes())).to_hex()[..8].to_owned()
}

/// Why a process with the key `own` cannot serve a run whose key has the name `wanted`.
pub(super) fn mismatch(own: Option<&EncryptionKey>, wanted: Option<&str>) -> Option<&'static str> {
    match (own, wanted?) {
        (Some(own), wanted) if name_of(own) == wanted => None,
        (Some(_), _) => Some("its encryption key is not the run's"),
        (None, _) => Some("it lacks the run's encryption key; set OPWEAVE_ENCRYPTION_KEY"),
    }
}

impl Cipher {
    /// Nonces are random, so each run has its own key and with it its own supply of them.
    pub(super) fn new(key: &EncryptionKey, run_id: &str) -> Result<Self, CipherError> {
        let derive = |purpose| {
            let master = blake3::derive_key(purpose, key.0.as_bytes());
            *blake3::keyed_hash(&master, run_id.as_bytes()).as_bytes()
        };
        let key = RandomizedNonceKey::new(&AES_256_GCM_SIV, &derive(FOR_VALUES));
        Ok(Self { key: key.map_err(|_| CipherError::Encrypt)?, digest_key: derive(FOR_DIGESTS) })
    }

    /// Gives the ciphertext, then its tag, then its nonce.
    pub(super) fn encrypt(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>, CipherError> {
        let nonce = self.key.seal_in_place_append_tag(Aad::empty(), &mut bytes);
        bytes.extend(nonce.map_err(|_| CipherError::Encrypt)?.as_ref());
        Ok(bytes)
    }

    pub(super) fn decrypt(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>, CipherError> {
        let (sealed, nonce) =
            bytes.split_last_chunk_mut::<NONCE_LEN>().ok_or(CipherError::Decrypt)?;
        let opened = self.key.open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed);
        let length = opened.map_err(|_| CipherError::Decrypt)?.len();
        bytes.truncate(length);
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_run_read_an_unchanged_value() {
        let cipher = |key: &str, run| Cipher::new(&EncryptionKey::new(key), run).unwrap();
        let sealed = cipher("one", "run").encrypt(b"warp".to_vec()).unwrap();
        assert_ne!(sealed, cipher("one", "run").encrypt(b"warp".to_vec()).unwrap());
        assert_eq!(cipher("one", "run").decrypt(sealed.clone()).unwrap(), b"warp");
        assert!(cipher("two", "run").decrypt(sealed.clone()).is_err());
        assert!(cipher("one", "other").decrypt(sealed.clone()).is_err());
        assert!(cipher("one", "run").decrypt(sealed[1..].to_vec()).is_err());
        assert!(cipher("one", "run").decrypt(Vec::new()).is_err());
    }
}
