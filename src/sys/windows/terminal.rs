//! The console is left as it is. A line may be as long as the buffer that reads it, which in the
//! standard library holds 4,096 characters.

pub struct UnlimitedLines(());

impl UnlimitedLines {
    pub fn start() -> Option<Self> {
        None
    }
}
