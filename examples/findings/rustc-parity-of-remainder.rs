#[no_mangle]
pub fn f(a: i32) -> i32 {
    return a % 100 & 0x1;
}
