fn main() {
    // `sqlx::migrate!` embeds this folder, and the compiler would not notice a new file in it.
    println!("cargo:rerun-if-changed=../migrations");
}
