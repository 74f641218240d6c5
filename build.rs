fn main() {
    // `sqlx::migrate!` embeds this folder, but cannot tell Cargo about a file added to it.
    println!("cargo:rerun-if-changed=migrations");
}
