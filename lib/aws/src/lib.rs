//! The AWS credential chain and SigV4 signing.
