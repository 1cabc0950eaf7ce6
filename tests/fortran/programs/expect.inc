#define EXPECT(condition) call expect_at(condition, __LINE__)
