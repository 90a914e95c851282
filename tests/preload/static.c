/* A statically linked program, with a status to recognise it by. */
int main(void)
{
	return 7;
}
