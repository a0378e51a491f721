//! Kelpie through a real Pi, a real daemon and real Git. Only the model is scripted.
#![expect(clippy::disallowed_methods, reason = "tests run no actors")]

mod delegation;
mod finishing;
mod herdr;
mod lists;
mod reliability;
mod safety;
mod screens;
mod support;
mod workspaces;
