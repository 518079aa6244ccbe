//! Making and comparing secrets such as session ids and tokens.

use std::hint::black_box;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::rand::SystemRandom;

/// 192 random bits as URL-safe text.
pub fn unguessable() -> String {
    let bytes: [u8; 24] =
        ring::rand::generate(&SystemRandom::new()).expect("the system has randomness").expose();
    BASE64.encode(bytes)
}

/// Takes as long wherever the first difference is.
pub fn matches(shown: &str, secret: &str) -> bool {
    let differences =
        shown.bytes().zip(secret.bytes()).fold(0, |all, (a, b)| black_box(all | (a ^ b)));
    shown.len() == secret.len() && differences == 0
}
